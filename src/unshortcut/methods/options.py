"""The settings that belong to methods. Each method says which of them it uses."""

from dataclasses import dataclass

from unshortcut.config import Config, setting

# These change what a method does, so a method that ignores one refuses it. The others only earn a warning.
SWITCHES = (
    "avoid", "keep", "bias_probabilities", "calibrate", "anneal", "retrospection", "counter_pairs", "keep_bias_model",
    "size_shallow",
)  # fmt: skip
RETROSPECTION_SETTINGS = ("tau", "tau_p", "tau_p_share", "alpha")


@dataclass(frozen=True, kw_only=True)
class MethodOptions(Config):
    """Debiasing"""

    bias_model: str | None = setting(None, "The encoder that the bias model starts from. Default: `model`.")
    bias_text: str | None = setting(None, "The column that the one-text bias model sees.")
    bias_probabilities: str | None = setting(None, "For given-* methods: a table of each row's class probabilities.")
    avoid: tuple[str, ...] = setting(
        (),
        "A known shortcut: WORD, @terms.txt, list:identity, list:gender, list:countries, regex:PATTERN, overlap, "
        "length, style, style:spelling, only:COLUMN or column:COLUMN. Repeatable.",
    )
    keep: tuple[str, ...] = setting((), "For auto: a cue to leave alone, in any form that `avoid` takes. Repeatable.")
    calibrate: bool = setting(False, "Calibrate the bias model on rows that it has not seen.")
    anneal: bool = setting(False, "Weaken the bias model over the run, from the power 1 to 0.8.")
    retrospection: bool = setting(False, "Add retrospection to an add or poe method. ci-snlu always has it.")
    counter_pairs: bool = setting(False, "Add made counter pairs to ci-snlu, or to another add method.")
    jtt_epochs: int = setting(1, "Epochs of jtt's first model.", within="[1, inf)")
    jtt_repeats: int = setting(6, "How often jtt trains on each row that its first model got wrong.", within="[1, inf)")
    gradient_steps: int = setting(20, "Steps of the integrated gradients in ltgr.", within="[1, inf)")
    shallow_rows: int | None = setting(None, "Rows for the shallow model. Default: 10%, to 2,000.", within="[2, inf)")
    shallow_epochs: int = setting(5, "Epochs for the shallow model.", within="[1, inf)")
    size_shallow: bool = setting(False, "Give the shallow model fewer rows if it learns the task or is overconfident.")
    tau: float = setting(0.9, "Counter pairs have a cosine above this.", within="[0, 1]")
    tau_p: float = setting(0.95, "Rows of a counter pair are more confident than this.", within="[0, 1]")
    tau_p_share: float | None = setting(None, "Instead of `tau_p`: the share of confident rows.", within="(0, 1]")
    alpha: float = setting(0.5, "How much of its partners' mean h a row adds to its g.", within="[0, inf)")
    keep_bias_model: bool = setting(False, "Keep the shallow model in the run, for `with_bias`.")

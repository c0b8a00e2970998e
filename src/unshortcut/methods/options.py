"""The options that several methods share. Those of one method are beside it. None of these needs torch."""

from dataclasses import dataclass

from unshortcut.config import WORD_MODEL, MethodOptions, setting, switch


@dataclass(frozen=True, kw_only=True)
class CueOptions(MethodOptions):
    """Cues"""

    avoid: tuple[str, ...] = switch(
        (),
        "A known shortcut: WORD, @terms.txt, list:identity, list:gender, list:countries, regex:PATTERN, overlap, "
        "length, style, style:spelling, only:COLUMN or column:COLUMN. Repeatable.",
    )
    keep: tuple[str, ...] = switch((), "For auto: a cue to leave alone, in any form that `avoid` takes. Repeatable.")
    source: str | None = setting(None, "For auto: a column of each row's origin. It treats what fails across those.")
    word_model: str = setting(WORD_MODEL, "The sentence encoder that auto and `traffic` consult, or none.")


@dataclass(frozen=True, kw_only=True)
class BiasOptions(MethodOptions):
    """Bias models"""

    bias_model: str | None = setting(None, "The encoder that the bias model starts from. Default: `model`.")
    bias_text: str | None = setting(None, "The column that the one-text bias model sees.")
    bias_probabilities: str | None = switch(None, "For given-* methods: a table of each row's class probabilities.")
    calibrate: bool = switch(False, "Calibrate the bias model on rows that it has not seen.")
    anneal: bool = switch(False, "Weaken the bias model over the run, from the power 1 to 0.8.")

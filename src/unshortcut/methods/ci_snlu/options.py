"""The options of each step of CI-sNLU."""

from dataclasses import dataclass
from typing import Literal

from unshortcut.config import MethodOptions, setting, switch


@dataclass(frozen=True, kw_only=True)
class ShallowOptions(MethodOptions):
    """CI-sNLU: the shallow model"""

    shallow_rows: int | None = setting(None, "Rows for the shallow model. Default: 10%, to 2,000.", within="[2, inf)")
    shallow_epochs: int = setting(5, "Epochs for the shallow model.", within="[1, inf)")
    size_shallow: bool = switch(False, "Give the shallow model fewer rows if it learns the task or is overconfident.")
    as_published: bool = switch(False, "Use the shallow model as the papers do: not calibrated, and at full strength.")


@dataclass(frozen=True, kw_only=True)
class AddOptions(MethodOptions):
    """CI-sNLU: the ADD loss"""

    features: Literal["cls", "pooler"] | None = setting(
        None, "What h is in ci-snlu: the top layer's first token, or the pooler's output. Default: cls if as published."
    )
    counter_pairs: bool = switch(False, "Add synthetic counter pairs to ci-snlu, or to another add method.")
    retrospection: bool = switch(False, "Add retrospection to an add or poe method. ci-snlu always has it.")
    keep_bias_model: bool = switch(False, "Keep the shallow model in the run, for `with_bias`.")


@dataclass(frozen=True, kw_only=True)
class RetrospectionOptions(MethodOptions):
    """CI-sNLU: retrospection"""

    confidence_from: Literal["h+g", "h"] = setting("h+g", "The features from which retrospection predicts each row.")
    tau: float = setting(0.9, "Counter pairs have a cosine above this.", within="[0, 1]")
    tau_p: float = setting(0.95, "Rows of a counter pair are more confident than this.", within="[0, 1]")
    tau_p_share: float | None = setting(None, "Instead of `tau_p`: the share of confident rows.", within="(0, 1]")
    alpha: float = setting(0.5, "How much of its partners' mean h a row adds to its g.", within="[0, inf)")

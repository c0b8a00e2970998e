"""`KeptModel`: a model that stays loaded from one call to the next."""

from collections.abc import Sequence

from unshortcut.commands.arguments import ModelLike
from unshortcut.config import HardwareConfig
from unshortcut.runs.predictors import GivenModel
from unshortcut.settings import EvaluateSettings, PredictSettings


class KeptModel:
    def __init__(self, model: ModelLike) -> None:
        self.source = model
        self.last_use: GivenModel | None = None


def given_model(
    model: ModelLike, options: PredictSettings | EvaluateSettings, classes: Sequence[str] | None, *, with_bias: bool
) -> GivenModel:
    """A `KeptModel` is loaded again only if these settings would load it in another way."""
    source = model.source if isinstance(model, KeptModel) else model
    given = GivenModel(source, HardwareConfig.of(options), classes, with_bias, options.positive, options.windows)
    if isinstance(model, KeptModel):
        last = model.last_use
        if last and (last.stored, last.hardware, last.with_bias) == (given.stored, given.hardware, given.with_bias):
            given.predictor = last.predictor
        model.last_use = given
    return given

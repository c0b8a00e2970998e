"""`treat`: what `train` would do to a table, without the training."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

from unshortcut import keywords, log
from unshortcut.commands.arguments import PathLike, read_settings
from unshortcut.config import TrainConfig
from unshortcut.cues.kinds.column import columns_named
from unshortcut.data import TableLike, checks, open_table, read_examples
from unshortcut.data.table import TRAIN_SPLITS
from unshortcut.methods.options import CueOptions
from unshortcut.settings import ReadSettings

if TYPE_CHECKING:
    from unshortcut.commands.treat.treated import TreatedData


def treat(
    table: TableLike,
    *,
    avoid: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    model: PathLike | None = None,
    word_model: str | None = None,
    seed: int = 0,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Read],
) -> "TreatedData":
    """Edit, add and reweight a table's rows against its shortcuts, as `method="auto"` does, for your own training loop.

    Args:
        table: The training rows, in any form that `inspect` takes. Hold your dev set out first.
        avoid: Cues that the model must not rely on, as for `train`.
        keep: Cues that it may rely on.
        model: The id or folder of the encoder that you will train, to leave out edits that it can't learn from.
        word_model: The sentence encoder that judges what words mean, or "none".
        seed: Seeds the edits.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The rows, with `to_dataset()` and `to_pandas()`. `unshortcut.integrations.Trainer` trains on them.
        `encode(dev)` numbers another table's labels in the same way.
    """
    reading = read_settings(ReadSettings, config, settings)
    given = {"avoid": avoid, "keep": keep, "word_model": word_model}
    cues = read_settings(CueOptions, config, {name: value for name, value in given.items() if value is not None})
    training = TrainConfig.pick({"seed": seed} | ({} if model is None else {"model": model}))
    with log.reporting(quiet=reading.quiet):
        opened = open_table(table, reading, splits=TRAIN_SPLITS)
        examples = read_examples(opened, reading, extra=columns_named([*cues.avoid, *cues.keep])).examples
        checks.check_labelled(examples)
        checks.check_targets(examples)

        from unshortcut.commands.treat.treated import TreatedData
        from unshortcut.discovery.planning.options import PlanOptions
        from unshortcut.discovery.planning.planner import make_plan
        from unshortcut.models.word_vectors import embed_words
        from unshortcut.report.findings import describe

        options = PlanOptions.read(cues.avoid, cues.keep, examples, training.seed)
        if model is not None:
            from unshortcut.models.loading import load_without_weights

            tokenizer, model_config = load_without_weights(training.model)
            options = options.for_encoder(tokenizer.encode, model_config)
        if cues.word_model != "none":
            options = replace(options, embed=partial(embed_words, model=cues.word_model))
        treatment = make_plan(examples, options).apply(examples, training.seed)
        for finding in treatment.findings:
            (log.warning if finding.kind == "untreatable" else log.info)(describe(finding))
        return TreatedData(opened, examples, treatment, list(map(describe, treatment.findings)), reading)

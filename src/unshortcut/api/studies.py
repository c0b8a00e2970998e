"""`compare` and `reproduce`: many runs on the same rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, get_args

from unshortcut import console
from unshortcut.api.options import PathLike, folder_for, given
from unshortcut.data.sources import Source
from unshortcut.data.tasks import find_task
from unshortcut.errors import InputError, shown, suggestion
from unshortcut.runs.inputs import read_inputs
from unshortcut.settings import Training

Experiment = Literal["table1", "table2", "table3", "sensitivity", "size"]
Scale = Literal["paper", "small"]


def compare(
    table: Source | None = None,
    *,
    out: PathLike | None = None,
    methods: str | Sequence[Any] = "plain,auto,ci-snlu",
    seeds: int = 3,
    task: str | None = None,
    data_dir: PathLike | None = None,
    dev: Source | None = None,
    challenge: Source | None = None,
    shard: str | None = None,
    download_only: bool = False,
    dry_run: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train methods x seeds on the same rows, and compare each with `plain`.

    Give a `task` ("mnli", "fever", "qqp"), a table, or a table with `task="planted"`. Runs that `out`
    already holds are not made again. Returns the content of `out`/compare.json.
    """
    values, stored = _given(config, settings)
    options = _check(values, seeds)
    named_task = task not in (None, "planted")
    if named_task:
        find_task(str(task))
    if named_task == (table is not None) or (named_task and (dev is not None or challenge is not None)):
        raise InputError("Give either a table (with any --dev and --challenge), or --task mnli, fever or qqp.")
    folder = None if download_only else folder_for(out, stored)
    with console.reporting(quiet=options.quiet):
        from unshortcut.studies import arena, runner, study
        from unshortcut.studies.experiments import Block

        part, place = runner.parse_shard(shard), None if data_dir is None else Path(data_dir).expanduser()
        options = arena.task_settings(str(task), values) if named_task else options
        if folder is None:
            arena.stage([str(task)] if named_task else [], place, options)
            return {}
        chosen = runner.choose(methods, planted=task == "planted")
        if named_task:
            where = arena.of_task(str(task), arena.read_task(str(task), place, options), options)
        else:
            dev, challenge = (
                stored.get(key) if value is None else value for key, value in (("dev", dev), ("challenge", challenge))
            )
            if task and challenge is not None:
                raise InputError("--task planted makes its own challenge sets. Leave --challenge out.")
            inputs = read_inputs(table, dev, challenge, options)
            where = arena.with_planted_shortcut(inputs, options) if task else arena.Arena("table", inputs, options)
        planned = [runner.plan(where, method, range(options.seed, options.seed + seeds), folder) for method in chosen]
        block = Block(task or where.inputs.train.name, where, {own[0].label: own for own in planned})
        return study.conduct("compare", [block], folder, part, dry_run=dry_run)


def reproduce(
    experiment: Experiment,
    *,
    out: PathLike | None = None,
    scale: Scale = "paper",
    seeds: int | None = None,
    data_dir: PathLike | None = None,
    shard: str | None = None,
    download_only: bool = False,
    dry_run: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run one of the CI-sNLU paper's experiments. Experiments that share `out` share their runs.

    The "paper" scale is BERT-base, all rows and 5 seeds; "small" is BERT-tiny, 20,000 rows and one seed.
    Returns the content of `out`/EXPERIMENT.json.
    """
    for name, value, kind in (("experiment", experiment, Experiment), ("scale", scale, Scale)):
        if value not in get_args(kind):
            raise InputError(f"There is no {name} {shown(value)}. {suggestion(str(value), get_args(kind))}")
    values, stored = _given(config, settings)
    options = _check(values, 1 if seeds is None else seeds)
    folder = None if download_only else folder_for(out, stored)
    with console.reporting(quiet=options.quiet):
        from unshortcut.studies import arena, experiments, runner, study

        part, place = runner.parse_shard(shard), None if data_dir is None else Path(data_dir).expanduser()
        if folder is None:
            arena.stage(
                experiments.TASKS[experiment], place, arena.task_settings("mnli", experiments.SCALES[scale] | values)
            )
            return {}
        numbers = range(options.seed, options.seed + (seeds or experiments.SEEDS[scale]))
        blocks = experiments.blocks(experiment, scale, numbers, place, folder, values)
        return study.conduct(experiment, blocks, folder, part, dry_run=dry_run)


def _given(config: PathLike | None, settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    if "method" in settings:
        raise InputError("A study has several methods, so it takes no `method`. With compare, give `methods`.")
    return given(Training, config, settings)


def _check(values: dict[str, Any], seeds: int) -> Training:
    if not isinstance(seeds, int) or not 1 <= seeds <= 1000:
        raise InputError(f"--seeds is how many seeds to run, and must lie in [1, 1000], not {shown(seeds)}.")
    return Training.of(values)

"""`compare`: several methods on the same rows."""

from collections.abc import Sequence
from typing import Unpack, cast

from unshortcut import keywords, log
from unshortcut.commands.arguments import PathLike, output_folder, study_settings, with_stored_paths
from unshortcut.data import Examples, TableLike
from unshortcut.errors import InputError
from unshortcut.methods.settings import RunSettings
from unshortcut.report.results import StudyTables
from unshortcut.runs.inputs import read_inputs, read_training_table
from unshortcut.studies.paper import tasks
from unshortcut.tasks import task_of


def compare(
    table: TableLike | None = None,
    *,
    out: PathLike | None = None,
    methods: str | Sequence[object] = "plain,auto,ci-snlu",
    seeds: int = 3,
    task: str | None = None,
    data_dir: PathLike | None = None,
    dev: TableLike | None = None,
    challenge: TableLike | None = None,
    source: str | None = None,
    jobs: int = 1,
    shard: str | None = None,
    download_only: bool = False,
    dry_run: bool = False,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Compare],
) -> StudyTables:
    """Compare methods with plain training over several seeds, on a task or on your own tables.

    Args:
        table: Your own training table.
        out: The study's folder. Runs that it already holds are not made again.
        methods: Names separated by commas, or all. plain is always among them.
        seeds: How many seeds, counted from `seed`.
        task: mnli, fever or qqp; or planted, to plant a shortcut in your table.
        data_dir: Where the task's files are. Default: downloaded to the cache.
        dev: A table to score after each epoch. Default: a held-out part of the training table.
        challenge: Tables on which shortcuts fail.
        source: A column that says where each row is from. Each source is held out in turn.
        jobs: How many runs to make at once, in separate processes. Several can share one GPU.
        shard: I/N makes every Nth run, from the Ith on, for commands that share `out`.
        download_only: Fetch the models and files, and stop.
        dry_run: Say how many runs there are to make, and stop.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The content of compare.json in `out`.
    """
    values = study_settings(config, settings, seeds)
    in_file = values.pop("source", None)  # here it is what to hold out, and no hint to a method
    source = source or cast(str | None, in_file)
    has_tables = any(given is not None for given in (table, dev, challenge))
    place, dev, challenge = with_stored_paths(config, out=out, dev=dev, challenge=challenge)
    paper_task = None if task is None or task == "planted" else task
    options = tasks.task_settings(paper_task, values) if paper_task else RunSettings.pick(values)
    if (paper_task and has_tables) or (not paper_task and table is None):
        raise InputError("Give either a table (with any `dev` and `challenge`), or `task` mnli, fever or qqp.")
    if task == "planted" and challenge is not None:
        raise InputError("`task='planted'` makes its own challenge sets. Leave `challenge` out.")
    if source and (task or dev is not None or challenge is not None):
        raise InputError(
            "With `source`, each source is the challenge in turn. Leave out `task`, `dev` and `challenge`."
        )
    with log.reporting(quiet=options.quiet, redact=options.redact):
        from unshortcut.studies import planted, runner, sources, study
        from unshortcut.studies.execution import Execution
        from unshortcut.studies.paper import downloads, experiments

        if download_only:
            downloads.download_all([paper_task] if paper_task else [], data_dir, options)
            return StudyTables()
        folder = output_folder(place)
        execution = Execution.parse(shard, jobs, dry_run=dry_run)
        chosen = runner.choose_methods(methods, with_oracle=task == "planted")
        if paper_task:
            tables = downloads.read_task(paper_task, data_dir, options)
            benchmarks = {paper_task: experiments.task_benchmark(paper_task, tables, options)}
        elif source:
            parsed = read_training_table(table, options, source)
            _require_classes(parsed.examples)
            benchmarks = dict(sources.without_each_source(parsed, source, options))
        else:
            inputs = read_inputs(table, dev, challenge, options)
            _require_classes(inputs.train)
            if task:
                shared = planted.planted_benchmark(inputs, options)
            else:
                shared = runner.Benchmark("table", inputs, options)
            benchmarks = {task or inputs.train.name: shared}
        numbers = range(options.seed, options.seed + seeds)
        comparisons = [
            runner.PlannedTable(title, shared, runner.plan_all(shared, chosen, numbers, folder))
            for title, shared in benchmarks.items()
        ]
        return StudyTables(study.run_study("compare", comparisons, folder, execution))


def _require_classes(train: Examples) -> None:
    task_of(train).require_classes(train.name, "`compare`", "Train with `baseline=True` instead.")

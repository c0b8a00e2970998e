"""`reproduce`: the experiments of the CI-sNLU paper."""

from typing import Literal, Unpack, get_args

from unshortcut import keywords, log
from unshortcut.commands.arguments import PathLike, output_folder, study_settings, with_stored_paths
from unshortcut.errors import InputError, quoted, suggestion
from unshortcut.report.results import StudyTables
from unshortcut.studies.paper import tasks

Experiment = Literal["mnli", "table1", "table2", "table3", "sensitivity", "size"]
Scale = Literal["paper", "medium", "small"]


def reproduce(
    experiment: Experiment,
    *,
    out: PathLike | None = None,
    scale: Scale = "paper",
    seeds: int | None = None,
    data_dir: PathLike | None = None,
    jobs: int = 1,
    shard: str | None = None,
    download_only: bool = False,
    dry_run: bool = False,
    config: PathLike | None = None,
    **settings: Unpack[keywords.Reproduce],
) -> StudyTables:
    """Run one of the CI-sNLU paper's experiments.

    Args:
        experiment: The main claims in four runs on MNLI, the main table, the ablations, ANLI transfer, the sweep,
            or the sample-size study.
        out: The study's folder. Experiments that share it share their runs.
        scale: paper is BERT-base, all rows and 5 seeds. With one seed, medium is a 12-layer MiniLM on 50,000 rows,
            and small is BERT-tiny on 20,000.
        seeds: How many seeds. Default: by the scale.
        data_dir: Where the tasks' files are. Default: downloaded to the cache.
        jobs: How many runs to make at once, in separate processes. Several can share one GPU.
        shard: I/N makes every Nth run, from the Ith on, for commands that share `out`.
        download_only: Fetch the models and files, and stop.
        dry_run: Say how many runs there are to make, and stop.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        The content of EXPERIMENT.json in `out`.
    """
    for name, value, kind in (("experiment", experiment, Experiment), ("scale", scale, Scale)):
        if value not in get_args(kind):
            raise InputError(f"There is no {name} {quoted(value)}. {suggestion(str(value), get_args(kind))}")
    values = study_settings(config, settings, 1 if seeds is None else seeds)
    with log.reporting(quiet=bool(values.get("quiet"))):
        from unshortcut.studies import study
        from unshortcut.studies.execution import Execution
        from unshortcut.studies.paper import downloads, experiments

        values = experiments.SCALES[scale] | values
        options = tasks.task_settings("mnli", values)
        if download_only:
            downloads.download_all(experiments.tasks_of(experiment), data_dir, options)
            return StudyTables()
        folder = output_folder(*with_stored_paths(config, out=out))
        execution = Execution.parse(shard, jobs, dry_run=dry_run)
        numbers = range(options.seed, options.seed + (seeds or experiments.SEEDS[scale]))
        comparisons = list(experiments.comparisons(experiment, scale, numbers, data_dir, folder, values))
        return StudyTables(study.run_study(experiment, comparisons, folder, execution))

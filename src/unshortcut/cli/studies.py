"""The commands for researchers."""

from pathlib import Path
from typing import Any

import unshortcut
from unshortcut import console
from unshortcut.api.studies import Experiment, Scale
from unshortcut.cli.flags import flags
from unshortcut.report import study_files, tables
from unshortcut.settings import Training

_NOT_HERE = ["method", "overwrite", "baseline"]


def methods() -> None:
    """List the methods, with what each needs and costs."""
    from unshortcut.methods.table import METHODS

    settings = Training()
    rows = [
        [
            name,
            method.about,
            method.source.needs if method.source else "",
            f"{method.cost(100_000, settings) / settings.epochs:.1f}x",
        ]
        for name, method in METHODS.items()
    ]
    print(tables.plain([["method", "what it is", "needs", "cost"], *rows], text_columns=3))
    print("\nCost is a rough count of the encoder's work against plain, for 100,000 rows and 3 epochs.")


@flags(Training, without=_NOT_HERE)
def compare(
    table: str | None = None,
    /,
    *,
    out: str | None = None,
    methods: str = "plain,auto,ci-snlu",
    seeds: int = 3,
    task: str | None = None,
    data_dir: str | None = None,
    dev: str | None = None,
    challenge: list[str] | None = None,
    shard: str | None = None,
    download_only: bool = False,
    dry_run: bool = False,
    config: str | None = None,
    **settings: Any,
) -> None:
    """Compare methods over several seeds, on a task or on your own tables.

    Args:
        table: Your own training table.
        out: The study's folder. Runs that it already holds are not made again.
        methods: Names separated by commas, or all. plain is always among them.
        seeds: How many seeds, counted from --seed.
        task: mnli, fever or qqp; or planted, to plant a shortcut in TABLE.
        data_dir: Where the task's files are. Default: downloaded to the cache.
        dev: A table to score after each epoch. Default: a held-out part of TABLE.
        challenge: A table on which shortcuts fail. Repeatable.
        shard: I/N makes every Nth run, from the Ith on, for jobs that share --out.
        download_only: Fetch the models and files, and stop.
        dry_run: Say how many runs there are to make, and stop.
        config: A TOML file of settings. Flags win.
    """
    own: dict[str, Any] = {"task": task, "data_dir": data_dir, "dev": dev, "challenge": challenge}
    own |= {"shard": shard, "config": config}
    _show(
        unshortcut.compare(
            table,
            out=out,
            methods=methods,
            seeds=seeds,
            download_only=download_only,
            dry_run=dry_run,
            **own,
            **settings,
        ),
        out,
    )


@flags(
    Training,
    without=[*_NOT_HERE, "text", "pair", "label", "group", "keep_minus_one", "encoding", "sheet", "keep_bias_model"],
)
def reproduce(
    experiment: Experiment,
    /,
    *,
    out: str | None = None,
    scale: Scale = "paper",
    seeds: int | None = None,
    data_dir: str | None = None,
    shard: str | None = None,
    download_only: bool = False,
    dry_run: bool = False,
    config: str | None = None,
    **settings: Any,
) -> None:
    """Run one of the CI-sNLU paper's experiments.

    Args:
        experiment: The main table, the ablations, ANLI transfer, the sweep, or the sample-size study.
        out: The study's folder. Experiments that share it share their runs.
        scale: paper is BERT-base, all rows and 5 seeds. small is BERT-tiny, 20,000 rows and one seed.
        seeds: How many seeds. Default: by the scale.
        data_dir: Where the tasks' files are. Default: downloaded to the cache.
        shard: I/N makes every Nth run, from the Ith on, for jobs that share --out.
        download_only: Fetch the models and files, and stop.
        dry_run: Say how many runs there are to make, and stop.
        config: A TOML file of settings. Flags win.
    """
    own = {"data_dir": data_dir, "shard": shard, "config": config}
    _show(
        unshortcut.reproduce(
            experiment,
            out=out,
            scale=scale,
            seeds=seeds,
            download_only=download_only,
            dry_run=dry_run,
            **own,
            **settings,
        ),
        out,
    )


def _show(study: dict[str, Any], out: str | None) -> None:
    if any(table["methods"] for table in study.get("tables", [])):
        print(study_files.for_terminal(study))
        console.notice(
            f"Wrote {Path(out or '') / study['name']}.md, with .tex, .csv, .json, .png and a page beside it."
        )

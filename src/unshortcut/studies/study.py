"""Make a study's runs, and write what they show."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock

from unshortcut import console, files
from unshortcut.outputs import Outputs
from unshortcut.report import study_files
from unshortcut.studies import paper, runner
from unshortcut.studies.experiments import Block
from unshortcut.studies.summary import summarise

FORMAT = 1


def conduct(name: str, blocks: Sequence[Block], out: Path, shard: tuple[int, int], *, dry_run: bool) -> dict[str, Any]:
    outputs = Outputs(out, f"{name}.json", "tables", study_files.names(name), out / "runs" / f".{name}.partial")
    lock = FileLock(out / "runs" / ".lock")  # shards that share the folder take turns with the results
    with files.writing(out), lock if (out / "runs").is_dir() else nullcontext():
        outputs.check_free()
    runner.execute(
        [entry for block in blocks for own in block.entries.values() for entry in own], shard, dry_run=dry_run
    )
    tables = []
    for block in [] if dry_run or not console.is_first_process() else blocks:
        table = summarise(block.arena, block.entries, block.sets)
        table.update(title=block.title, x=block.x)
        for row in table["methods"]:
            row["runs"] = [Path(path).relative_to(out).as_posix() for path in row["runs"]]
            for where, scores in row["sets"].items():
                if name.startswith("table"):
                    scores["paper"] = paper.FIGURES.get((row["method"], block.arena.name, where))
        tables.append(table)
    study: dict[str, Any] = {"format": FORMAT, "name": name, "tables": tables, "paper": paper.FINDINGS.get(name)}
    if any(table["methods"] for table in tables):
        study["audit"] = blocks[0].arena.inputs.surveyed[1] if name == "compare" else None
        with lock, outputs.writing(study) as staging:
            study_files.write(study, staging)
    return study

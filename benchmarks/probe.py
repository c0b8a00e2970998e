"""The `probe` command against that of an earlier commit: its time on 1,000 texts, and what it finds."""

import tempfile
from pathlib import Path
from typing import Any

from benchmarks.audit import both_versions, timed
from benchmarks.repair import SST2


def run(options: Any) -> list[list[list[str]]]:
    if options.texts is None:
        return [[["probe"], ["needs --texts"]]]
    with tempfile.TemporaryDirectory() as folder:
        sources = both_versions(options.commit, Path(folder))
        found = {name: timed(own, Path(folder, "out"), "probe", SST2, options.texts) for name, own in sources.items()}
    table = [["code", "seconds", "times as fast", "tests", "artefacts that stand out"]]
    for name, (seconds, result) in found.items():
        cues = sorted({test["cue"] for test in result["tests"] if test["stands_out"] and test["artefact"]})
        ratio = found[options.commit][0] / seconds
        table.append([name, f"{seconds:.0f}", f"{ratio:.2f}", str(len(result["tests"])), ", ".join(cues)])
    return [table]

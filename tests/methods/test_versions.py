"""A study reuses a stored run while its method's version is the same. So a change of what a method does must raise it.

If this fails on purpose, raise that method's `version`, and then renew the file: python -m tests.methods.test_versions
"""

import json
import tempfile
from pathlib import Path

import pytest

import unshortcut
from tests.helpers import matching_pairs
from tests.release.surface import FIRST_RELEASE, HARDWARE, SHALLOW
from unshortcut.methods import registry

KNOWN = Path(__file__).with_name("versions.json")
ENCODER = str(FIRST_RELEASE / "encoder")
METHODS = [*registry.METHODS, "repair", "shallow-reweight", "overlap-conf-reg", "one-text-learned-mixin", "known-poe"]
METHODS += ["ci-snlu as published"]


def behaviour(method, out):
    rows, settings = (
        matching_pairs(90),
        {**HARDWARE, "lr": None if method == "plain" else 0.05, "bias_model": ENCODER, "gradient_steps": 1, **SHALLOW},
    )
    if method.startswith(("auto", "group", "jtt", "dfr", "known", "repair")):
        settings["avoid"] = "list:countries"
    if method.endswith(" as published"):
        method, settings["as_published"] = method.split()[0], True
    if method == "repair":
        old = unshortcut.train(rows, out=out / "old", method="plain", model=ENCODER, **HARDWARE)
        record = unshortcut.repair(old, rows, out=out / "run", **settings).record
    else:
        record = unshortcut.train(rows, out=out / "run", method=method, model=ENCODER, **settings).record
    chosen = {name: record["settings"][name] for name in ("lr", "max_length")}
    made = {name: record.get(name) for name in ("method_version", "made_rows")}
    return made | chosen | {"loss": record["epochs"][-1]["loss"]}


@pytest.mark.parametrize("method", METHODS)
def test_a_method_does_what_its_version_did(method, tmp_path):
    known = json.loads(KNOWN.read_text())[method]
    assert behaviour(method, tmp_path) == known | {"loss": pytest.approx(known["loss"], rel=1e-3)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        lines = [f' "{method}": {json.dumps(behaviour(method, Path(folder, method)))}' for method in METHODS]
    KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""A study reuses a stored run while its method's version is the same. So a change of what a method does must raise it.

If this fails on purpose, raise that method's `version`, and then renew the file: python -m tests.methods.test_versions
"""

import hashlib
import json
import random
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

import pytest

import unshortcut
from tests.discovery import test_unasked
from tests.helpers import examples_of, matching_pairs, reviews
from tests.release.surface import FIRST_RELEASE, HARDWARE, SHALLOW
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.planner import make_plan
from unshortcut.methods import registry
from unshortcut.methods.auto import Auto
from unshortcut.training.loop import Loop

KNOWN = Path(__file__).with_name("versions.json")
ENCODER = str(FIRST_RELEASE / "encoder")
METHODS = [*registry.METHODS, "repair", "shallow-reweight", "overlap-conf-reg", "one-text-learned-mixin", "known-poe"]
METHODS += ["ci-snlu as published"]


def behaviour(method, out):
    """What reaches the loop: each stage's rows, weights, offsets and loss. None of it depends on a CPU's rounding."""
    rows = matching_pairs(90)
    settings = {**HARDWARE, "epochs": 1, "lr": None, "bias_model": ENCODER, "gradient_steps": 1, **SHALLOW}
    if method.startswith(("auto", "group", "jtt", "dfr", "known", "repair")):
        settings["avoid"] = "list:countries"
    if method.endswith(" as published"):
        method, settings["as_published"] = method.split()[0], True
    if method == "repair":
        train = partial(unshortcut.repair, unshortcut.train(rows, out=out / "old", model=ENCODER, **HARDWARE))
    else:
        train = partial(unshortcut.train, method=method, model=ENCODER)
    with mock.patch.object(Loop, "run", autospec=True, side_effect=Loop.run) as run:
        record = train(rows, out=out / "run", **settings).record
    stages = [describe(call.args[0]) for call in run.call_args_list]
    return {"version": record["method_version"], "max_length": record["settings"]["max_length"], "stages": stages}


def describe(loop):
    stage, treatment = loop.stage, loop.stage.treatment
    parts = [name for name in ("weights", "offsets", "groups") if getattr(treatment, name) is not None]
    texts = hashlib.sha256(repr(treatment.examples.rows()).encode()).hexdigest()[:8]
    rate = f"{loop.config.epochs} epochs at {loop.config.lr:g}"
    return ", ".join([stage.name, type(stage.loss).__name__, stage.trainable, rate, texts, *parts])


def treated(name):
    """The steps of `auto`'s plan for a table on which nothing is named."""
    examples = examples_of(UNNAMED[name]())
    plan = make_plan(examples, PlanOptions(embed=test_unasked.embed))
    steps = [*plan.edits, *plan.offsets, *plan.edits_each_epoch, *plan.counter_pairs]
    return {
        "version": Auto.version,
        "steps": sorted({f"{getattr(step, 'edit', 'offset')} {step.cue}" for step in steps}),
    }


def with_word_in_one_text():
    draw, rows = random.Random(0), matching_pairs(900)
    for row in rows:
        if draw.random() < (0.7 if row["label"] == "neutral" else 0.05):
            row["hypothesis"] += " frankly"
    return rows


UNNAMED = {
    "a signature": lambda: test_unasked.signed(". Click here to unsubscribe."),
    "a planted word": lambda: test_unasked.soup("frankly"),
    "a meaningful word": lambda: test_unasked.soup("lovely"),
    "a length": test_unasked.lengthened,
    "a costly sign-off": lambda: reviews(600, 0.99),
    "one text of a pair": with_word_in_one_text,
}


@pytest.mark.parametrize("method", METHODS)
def test_a_method_does_what_its_version_did(method, tmp_path):
    assert behaviour(method, tmp_path) == json.loads(KNOWN.read_text())[method]


@pytest.mark.parametrize("name", UNNAMED)
def test_auto_treats_what_its_version_did(name):
    assert treated(name) == json.loads(KNOWN.read_text())[f"auto on {name}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        known = {method: behaviour(method, Path(folder, method)) for method in METHODS}
    known |= {f"auto on {name}": treated(name) for name in UNNAMED}
    KNOWN.write_text("{\n" + ",\n".join(f' "{name}": {json.dumps(found)}' for name, found in known.items()) + "\n}\n")

"""Every method on a pretend accelerator, which finds mixed devices and needless waits without a GPU."""

import json
import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest

import unshortcut
from tests.helpers import NO_DROPOUT, QUICK, matching_pairs, reviews, write_csv
from tests.models.test_fast_path import DEBERTA
from tests.runs.test_multi_label import tickets
from unshortcut.methods import registry

# Each source and each objective once. test_methods.py has all their combinations, on the CPU.
METHODS = [*registry.METHODS, *map("-".join, zip(registry.SOURCES, cycle(registry.OBJECTIVES)))]
OTHERS = ["deberta", "modernbert", "multi-label", "more steps", "decoder with LoRA"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, encoders, leaning):
    folder, rows = tmp_path_factory.mktemp("pretend"), matching_pairs(150)
    shares = np.random.default_rng(0).dirichlet([1, 1, 1], len(rows))
    given = write_csv(
        folder / "b.csv", [dict(zip(("entailment", "neutral", "contradiction"), row, strict=True)) for row in shares]
    )
    model = encoders(num_hidden_layers=1, **NO_DROPOUT)
    shared = QUICK | {
        "table": rows,
        "dev": matching_pairs(60, 1),
        "model": model,
        "batch_size": 75,
        "shallow_epochs": 1,
        "cache": False,
    }
    plan = {}
    for method in METHODS:
        plan[method] = shared | {"method": method, "bias_model": model, "gradient_steps": 1}
        if method.startswith(("known", "auto")):
            plan[method]["avoid"] = ["overlap"]
        if method.startswith("given"):
            plan[method]["bias_probabilities"] = str(given)
        if method.startswith(("group", "jtt", "dfr")):
            plan[method]["avoid"] = "column:source"
    plain = shared | {"method": "plain"}
    changes = [{"model": encoders("deberta-v2", **DEBERTA | NO_DROPOUT)}, {"model": encoders("modernbert")}]
    changes += [{"table": tickets(100), "dev": tickets(50, 1)}, {"batch_size": 15}]
    changes += [{"model": encoders("llama", num_key_value_heads=2, num_hidden_layers=1), "lora": 2}]
    plan |= {name: plain | own for name, own in zip(OTHERS, changes, strict=True)}
    plan["repair"] = {"model": str(leaning), "table": reviews(60), "avoid": "list:identity", "epochs": 1}
    (folder / "plan.json").write_text(
        json.dumps({name: own | {"out": str(folder / name)} for name, own in plan.items()})
    )
    done = subprocess.run(
        [sys.executable, "-m", "tests.pretend_device", folder / "plan.json"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return plan, json.loads(done.stdout)


@pytest.mark.parametrize("name", [*METHODS, *OTHERS])
def test_a_run_gives_the_losses_that_it_gives_on_the_cpu(runs, tmp_path, name):
    plan, found = runs
    record = unshortcut.train(**plan[name], out=tmp_path, device="cpu").record
    assert (found[name]["device"], found[name]["path"]) == ("pretend", "fast")
    assert found[name]["losses"] == pytest.approx([each["loss"] for each in record["epochs"]], rel=0.02)


def test_more_steps_do_not_make_the_host_wait_more(runs):
    assert 0 < runs[1]["more steps"]["waits"] == runs[1]["plain"]["waits"]


def test_a_model_is_probed_and_repaired_on_the_device(runs):
    assert runs[1]["repair"]["device"] == "pretend" and np.isfinite(runs[1]["repair"]["losses"]).all()

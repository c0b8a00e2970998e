"""Programs written against the first release, and what they stored, keep working."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import unshortcut
from tests.helpers import weights
from tests.release import extensions, surface
from tests.release.surface import SETTINGS, STORED, STUDY, UNFINISHED

RELEASED = json.loads((STORED / "surface.json").read_text())


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.mark.parametrize("command", surface.COMMANDS)
def test_every_flag_is_still_there(command):
    assert set(RELEASED["flags"][command]) <= set(surface.flags(command))


def test_every_public_name_is_still_there():
    now = surface.names()
    assert {kind: set(names) - set(now[kind]) for kind, names in RELEASED["names"].items()} == {
        key: set() for key in now
    }
    for module in (unshortcut, unshortcut.extend):
        assert all(hasattr(module, name) for name in module.__all__)
    assert issubclass(unshortcut.InputError, unshortcut.UnshortcutError) and issubclass(
        unshortcut.InputError, ValueError
    )


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_every_parameter_keeps_its_order_kind_and_default(name):
    then, now = RELEASED["signatures"][name], surface.signatures()[name]
    positional = [parameter for parameter in then if "KEYWORD_ONLY" not in parameter and "VAR_KEYWORD" not in parameter]
    assert now[: len(positional)] == positional and all(parameter in now for parameter in then)


def test_every_setting_keeps_its_default_and_is_a_keyword():
    defaults = RELEASED["defaults"]
    for out, given in (("a", {"model": "encoder"}), ("b", defaults)):
        assert unshortcut.train("train.csv", out=out, **given).record["settings"].items() >= defaults.items()


def test_every_result_keeps_its_keys_and_their_types():
    now = surface.results()
    assert {name: set(keys) - set(now[name]) for name, keys in RELEASED["results"].items()} == {
        key: set() for key in now
    }


@pytest.mark.parametrize("name", extensions.METHODS)
def test_an_extension_trains_as_it_did(name):
    then, now = RELEASED["extensions"][name], surface.losses(extensions.METHODS[name], "run")
    assert now == {"name": then["name"], "losses": pytest.approx(then["losses"], rel=1e-4)}


def test_an_extension_loads_from_its_file():
    now = surface.losses(f"{extensions.__file__}:Mine", "run")
    assert now["losses"] == pytest.approx(RELEASED["extensions"]["documented"]["losses"], rel=1e-4)


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_run_resumes(name, capsys):
    run = unshortcut.train("train.csv", out=f"unfinished/{name}", **UNFINISHED[name], **SETTINGS)
    whole = unshortcut.Run(f"finished/{name}")
    assert "resuming after step 6 of 8" in capsys.readouterr().err and not (run.path / "resume").exists()
    assert (
        run.record["reused"]
        == {
            "ci-snlu": ["shallow", "shallow-features", "main"],
            "auto": ["main"],
            "own": ["helper", "helper-logits", "main"],
        }[name]
    )
    torch.testing.assert_close(weights(run), weights(whole), atol=2e-4, rtol=0)  # CPUs round differently
    assert [epoch.get("retrospection") for epoch in run.record["epochs"]] == [
        epoch.get("retrospection") for epoch in whole.record["epochs"]
    ]
    assert name != "auto" or run.record["bias"]["version"] == 1
    assert (run.path / "counter_pairs.csv").exists() == (name == "ci-snlu")


@pytest.mark.parametrize("name", UNFINISHED)
def test_a_finished_run_opens_and_serves_as_a_baseline(name):
    run = unshortcut.Run(f"finished/{name}")
    assert run.record == json.loads((run.path / "run.json").read_text()) and len(run.predict("against.csv")) == 30
    again = unshortcut.train("train.csv", out="run", method="plain", baseline=run, **SETTINGS)
    assert again.record["baseline_metrics"]["dev"]["auroc"] == pytest.approx(run.metrics["dev"]["auroc"])


def test_a_stored_study_is_summed_up_again_with_no_new_run(capsys):
    then = json.loads(Path("study/compare.json").read_text())
    unshortcut.compare("train.csv", out="study", dry_run=True, **STUDY, **SETTINGS)
    assert "has 7 runs: 6 are done" in capsys.readouterr().err  # auto has changed, so its stored run does not count
    now = unshortcut.compare(
        "train.csv", out="study", **STUDY | {"methods": ["auto-1", *STUDY["methods"][1:]]}, **SETTINGS
    )
    assert "has 7 runs: 7 are done" in capsys.readouterr().err
    for ours, theirs in zip(*(study["tables"][0]["methods"] for study in (now, then)), strict=True):
        assert (ours["method"].replace("auto-1", "auto"), ours["runs"]) == (theirs["method"], theirs["runs"])
        assert ours["sets"]["against"]["score"] == theirs["sets"]["against"]["score"]


def test_a_stored_audit_and_config_are_still_taken():
    then = json.loads(Path("audit/audit.json").read_text())
    now = unshortcut.audit("train.csv", out="audit", overwrite=True, config="settings.toml")
    assert [cue["avoid"] for cue in now["shortcuts"]] == [cue["avoid"] for cue in then["shortcuts"]]
    assert now["next"].replace(" --config settings.toml", "") == then["next"]
    assert "--config settings.toml" in now["next"]
    run = unshortcut.train("train.csv", config="settings.toml", model="encoder", epochs=1)
    assert (run.path.name, run.record["settings"]["batch_size"]) == ("configured", 16)

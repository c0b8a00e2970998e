"""Programs that follow a release's docs, and what they stored, keep working."""

import json
import re
from pathlib import Path

import pytest
import torch

import unshortcut
from tests.helpers import weights
from tests.release import extensions, surface
from tests.release.surface import HERE, SETTINGS, SHALLOW

RELEASES = [json.loads((HERE / commit / "surface.json").read_text()) for commit in surface.STORED_RUNS]
STORED_RUNS = {name: run for runs in surface.STORED_RUNS.values() for name, run in runs.items()}
FIRST_RUNS = {
    "ci-snlu": {"method": "ci-snlu", **SHALLOW},
    "auto": {"method": "auto", "avoid": ["length", "@terms.txt"]},
    "own": {"method": extensions.METHODS["helper model"]},
}
STUDY = {
    "methods": ["auto", "ci-snlu", "known-poe", *map(extensions.METHODS.get, ("documented", "no source", "array"))],
    "avoid": "phone",
    "seeds": 1,
    "challenge": "against.csv",
    **SHALLOW,
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(surface.unpack(tmp_path / "stored"))


@pytest.mark.parametrize("released", RELEASES)
def test_every_flag_is_still_there(released):
    for command, flags in released["flags"].items():
        assert set(flags) <= set(surface.flags(command)), command


@pytest.mark.parametrize("released", RELEASES)
def test_every_public_name_is_still_there(released):
    now = surface.names()
    for kind, names in released["names"].items():
        assert set(names) <= set(now[kind]), kind
    for module in (unshortcut, unshortcut.extend):
        assert all(hasattr(module, name) for name in module.__all__)
    assert issubclass(unshortcut.InputError, unshortcut.UnshortcutError)
    assert issubclass(unshortcut.InputError, ValueError)


@pytest.mark.parametrize("released", RELEASES)
def test_every_parameter_keeps_its_order_kind_and_default(released):
    signatures = surface.signatures()
    for name, then in released["signatures"].items():
        now = signatures[name]
        positional = [parameter for parameter in then if parameter[1] not in ("KEYWORD_ONLY", "VAR_KEYWORD")]
        assert now[: len(positional)] == positional and all(parameter in now for parameter in then), name


@pytest.mark.parametrize("released", RELEASES)
def test_every_setting_keeps_its_default_and_is_a_keyword(released):
    defaults = released["defaults"]
    for out, given in (("a", {"model": "encoder"}), ("b", defaults)):
        assert unshortcut.train("train.csv", out=out, **given).record["settings"].items() >= defaults.items()


def test_every_result_keeps_its_documented_keys():
    now = surface.results()
    for released in RELEASES:
        for name, keys in released["results"].items():
            assert not set(keys) - set(now[name]), name


def test_an_unfinished_run_of_the_last_release_ends_as_it_would_have(capsys):
    run, whole = surface.train_ci_snlu("unfinished/ci-snlu-lora"), unshortcut.Run("finished/ci-snlu-lora")
    assert "Training: resuming after step" in capsys.readouterr().err and "main" in run.record["reused"]
    torch.testing.assert_close(weights(run), weights(whole), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", extensions.METHODS)
def test_a_users_method_still_trains_and_differs_from_plain(name):
    plain, own = (
        unshortcut.train("train.csv", out=out, method=method, **SHALLOW, **SETTINGS)
        for out, method in (("plain", "plain"), ("own", extensions.METHODS[name]))
    )
    assert not weights(own)["classifier.weight"].equal(weights(plain)["classifier.weight"])


@pytest.mark.parametrize(
    ("name", "helpers"), [("ci-snlu", ["shallow", "shallow-features"]), ("own", ["helper", "helper-logits"])]
)
def test_an_unfinished_run_of_an_unchanged_method_ends_as_it_would_have(name, helpers, capsys):
    run = unshortcut.train("train.csv", out=f"unfinished/{name}", **FIRST_RUNS[name], **SETTINGS)
    whole = unshortcut.Run(f"finished/{name}")
    assert "resuming after step 6 of 8" in capsys.readouterr().err and not (run.path / "resume").exists()
    assert run.record["reused"] == [*helpers, "main"]
    torch.testing.assert_close(weights(run), weights(whole), atol=2e-4, rtol=0)  # CPUs round differently
    found = [[epoch.get("retrospection") for epoch in own.record["epochs"]] for own in (run, whole)]
    assert found[0] == found[1] and (run.path / "counter_pairs.csv").exists() == (name == "ci-snlu")


@pytest.mark.parametrize(("name", "version"), [("auto", 1), ("auto-2", 2), ("repair", 1)])
def test_an_unfinished_run_of_an_older_method_goes_on_from_its_weights_and_says_so(name, version, capsys):
    resume = STORED_RUNS.get(name) or (
        lambda out: unshortcut.train("train.csv", out=out, **FIRST_RUNS[name], **SETTINGS)
    )
    run = resume(f"unfinished/{name}")
    assert "resuming after step 6 of" in capsys.readouterr().err and not (run.path / "resume").exists()
    assert any(f"begun by version {version} of its method" in warning for warning in run.record["warnings"])
    assert [epoch["epoch"] for epoch in run.record["epochs"]] == [1, 2] and "main" in run.record["reused"]


def test_an_unfinished_run_still_refuses_other_settings():
    with pytest.raises(unshortcut.InputError, match=r"`avoid` was \['phone'\] and is now \['laptop'\]"):
        unshortcut.repair("finished/ci-snlu", "train.csv", out="unfinished/repair", avoid="laptop", **surface.HARDWARE)


@pytest.mark.parametrize("name", [*FIRST_RUNS, *STORED_RUNS])
def test_a_finished_run_opens_and_serves_as_a_baseline(name):
    run = unshortcut.Run(f"finished/{name}")
    assert run.record == json.loads((run.path / "run.json").read_text()) and len(run.predict("against.csv")) == 30
    again = unshortcut.train("train.csv", out="run", dev="against.csv", method="plain", baseline=run, **SETTINGS)
    assert again.record["baseline_metrics"]["dev"]["auroc"] == pytest.approx(run.evaluate("against.csv")[0]["auroc"])
    assert run.verdict == run.record["verdict"]["sentence"] and len(run.to_pandas()) == len(run.metrics)


def test_a_stored_study_keeps_its_runs_and_reuses_those_that_would_not_change():
    then = {row["method"]: row for row in json.loads(Path("study/compare.json").read_text())["tables"][0]["methods"]}
    now = unshortcut.compare("train.csv", out="study", as_published=True, **STUDY, **SETTINGS)["tables"][0]["methods"]
    assert [row["method"] for row in now] == list(then)
    reused = [row for row in now if row["runs"] and row["runs"] == then[row["method"]]["runs"]]
    assert [row["method"] for row in reused] == ["plain", "known-poe"]  # CI-sNLU has a later version
    assert all(row["sets"]["against"]["score"] == then[row["method"]]["sets"]["against"]["score"] for row in reused)
    assert all(unshortcut.Run(Path("study", path)).metrics for row in then.values() for path in row["runs"])


def test_a_stored_audit_and_config_are_still_taken():
    then = json.loads(Path("audit/audit.json").read_text())
    now = unshortcut.audit("train.csv", out="audit", overwrite=True, config="settings.toml")
    assert [cue["avoid"] for cue in now["shortcuts"]] == [cue["avoid"] for cue in then["shortcuts"]]
    advised = re.findall(r"--avoid (\w+)", then["next"])
    assert all(f"`avoid={cue!r}`" in " ".join(now["questions"]) for cue in advised)
    run = unshortcut.train("train.csv", config="settings.toml", model="encoder", epochs=1)
    assert (run.path.name, run.record["settings"]["batch_size"]) == ("configured", 16)

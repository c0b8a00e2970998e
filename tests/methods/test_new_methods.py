"""A built-in method, or a loss, is one new file and one line in the registry. Each test adds just that."""

import signal

import pytest

import unshortcut
from tests.helpers import reviews, same_weights, weights
from unshortcut import methods
from unshortcut.methods import registry
from unshortcut.training.loop import Loop

ADDS_ROWS = """
from unshortcut.cues.kinds import Phrase
from unshortcut.edits.spans import Shuffle
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.base import Method
from unshortcut.training import Stage


class Copies(Method):
    def stages(self, job):
        model, train = job.model, job.rows
        (shuffle,) = Shuffle.against([Phrase("phone"), Phrase("laptop")], train)
        yield Stage(Treatment(train.concat(shuffle(train, 1)).concat(shuffle(train, 2))))
"""

TWO_STAGES = """
from unshortcut.edits.treatment import Treatment
from unshortcut.methods.base import Method
from unshortcut.training import Stage


class RetrainHead(Method):
    def stages(self, job):
        model, train = job.model, job.rows
        yield Stage(Treatment(train))
        wrong = model.logits(model.tokenize(train)).argmax(1).numpy() != train.labels
        yield Stage(Treatment(train, weights=1.0 + 4 * wrong), trainable="head", epochs=1)
"""

NEW_LOSS = """
from unshortcut.methods.bias import Debiased


class Doubled(Debiased):
    def forward(self, step):
        return 2 * super().forward(step) + 0 * self.log_b[step.rows, step.labels]
"""


@pytest.fixture
def add_file(tmp_path, monkeypatch):
    (folder := tmp_path / "package").mkdir()
    monkeypatch.setattr(methods, "__path__", [*methods.__path__, str(folder)])
    return lambda name, code: (folder / f"{name}.py").write_text(code)


def test_a_method_that_adds_rows(tmp_path, quick, add_file, monkeypatch, command):
    add_file("copies", ADDS_ROWS)
    monkeypatch.setitem(registry.METHODS, "copies", "copies:Copies")
    sets = {"challenge": {"against": reviews(300, 0.0, 1)}, "baseline": True}
    run = unshortcut.train(reviews(900, 0.95), out=tmp_path / "run", method="copies", **sets, **quick | {"epochs": 4})
    assert run.metrics["against"]["accuracy"] > run.record["baseline_metrics"]["against"]["accuracy"] + 0.2
    assert "\ncopies " in command("methods")[1]


def test_a_method_with_two_stages_that_resumes_in_the_second(tmp_path, table, quick, add_file, monkeypatch):
    add_file("retrain_head", TWO_STAGES)
    monkeypatch.setitem(registry.METHODS, "retrain-head", "retrain_head:RetrainHead")
    plain, whole = (
        unshortcut.train(table, out=tmp_path / name, method=name, **quick) for name in ("plain", "retrain-head")
    )
    changed = [name for name, values in weights(whole).items() if not values.equal(weights(plain)[name])]
    assert sorted(changed) == ["classifier.bias", "classifier.weight"]
    assert [epoch["epoch"] for epoch in whole.record["epochs"]] == [1, 2, 3]

    def stopping(loop, batch, step=Loop._step):
        step(loop, batch)
        if (loop.stage.name, loop.optimizer.steps) == ("main-2", 3):
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "_step", stopping)
        unshortcut.train(table, out=tmp_path / "stopped", method="retrain-head", **quick)
    resumed = unshortcut.train(table, out=tmp_path / "stopped", method="retrain-head", **quick)
    assert resumed.record["reused"] == ["main", "main-2"] and same_weights(resumed, whole)
    assert resumed.record["epochs"] == whole.record["epochs"]


def test_a_new_loss_combines_with_every_source(tmp_path, table, quick, add_file, monkeypatch):
    add_file("doubled", NEW_LOSS)
    monkeypatch.setitem(registry.OBJECTIVES, "doubled", "doubled:Doubled")
    assert {f"{source}-doubled" for source in registry.SOURCES} <= set(registry.names())
    study = unshortcut.compare(table, out=tmp_path / "study", methods="known-doubled", avoid="phone", seeds=1, **quick)
    plain, doubled = (
        unshortcut.Run(tmp_path / "study" / row["runs"][0]).record
        for row in study["tables"][0]["methods"]
        if row["runs"]
    )
    assert doubled["epochs"][0]["loss"] == pytest.approx(2 * plain["epochs"][0]["loss"], rel=0.02)


def test_a_users_own_method_has_stages_and_edits_as_ours_do(tmp_path, quick):
    (tmp_path / "mine.py").write_text(ADDS_ROWS.replace("unshortcut.methods.base", "unshortcut.extend"))
    run = unshortcut.train(reviews(100), out=tmp_path / "run", method=f"{tmp_path}/mine.py:Copies", **quick)
    assert run.record["made_rows"]["shuffle"] > 50

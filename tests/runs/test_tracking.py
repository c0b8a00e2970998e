"""`report_to`, read back from real TensorBoard and MLflow stores."""

import sys
from types import SimpleNamespace

import pytest

import unshortcut
from unshortcut.runs.tracking import Tracker


def test_both_stores_get_the_losses_and_the_scores(tmp_path, table, encoders, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.chdir(tmp_path)
    import mlflow
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = unshortcut.train(table, out="run", model=encoders(), epochs=2, report_to="tensorboard,mlflow")
    events = EventAccumulator(str(next((run.path / "tensorboard").iterdir()))).Reload()
    client = mlflow.MlflowClient()
    (logged,) = client.search_runs(["0"])
    expected = {
        "train/loss": [epoch["loss"] for epoch in run.record["epochs"]],
        "dev/accuracy": [epoch["dev"]["accuracy"] for epoch in run.record["epochs"]],
        "final/dev/macro_f1": [run.metrics["dev"]["macro_f1"]],
    }
    for name, values in expected.items():
        assert [each.value for each in events.Scalars(name)] == pytest.approx(values, rel=1e-4)
        assert [each.value for each in client.get_metric_history(logged.info.run_id, name)] == pytest.approx(
            values, rel=1e-4
        )
    assert (logged.info.status, logged.data.params["epochs"]) == ("FINISHED", "2")


def test_a_missing_tracker_names_its_extra(tmp_path, table, encoders, monkeypatch):
    monkeypatch.setitem(sys.modules, "mlflow", None)
    with pytest.raises(unshortcut.UnshortcutError, match=r"unshortcut\[mlflow\]"):
        unshortcut.train(table, out=tmp_path / "run", model=encoders(), report_to="mlflow")
    assert not (tmp_path / "run").exists()


def test_an_outage_while_the_run_is_closed_costs_nothing(tmp_path, monkeypatch, capsys):
    def down(*_):
        raise ConnectionError("down")

    store = SimpleNamespace(active_run=lambda: None, start_run=lambda **_: None, end_run=down)
    monkeypatch.setitem(sys.modules, "mlflow", store)
    with Tracker(["mlflow"], tmp_path).running():
        pass
    assert "could not close" in capsys.readouterr().err

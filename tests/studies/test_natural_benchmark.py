from benchmarks.natural import tables
from benchmarks.natural.__main__ import planned_runs
from benchmarks.natural.cells import Cell
from tests.helpers import matching_pairs
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.inputs import read_inputs
from unshortcut.studies import runner
from unshortcut.training.optimizer import Optimizer


def test_plain_is_also_given_as_many_steps_as_the_method_took(tmp_path, encoders, monkeypatch):
    settings = RunSettings.pick({"model": encoders(), "epochs": 1, "batch_size": 8})
    shared = runner.Benchmark(
        "pairs", read_inputs(matching_pairs(120), matching_pairs(30, 1), None, settings), settings
    )
    cell, runs, steps, step = Cell("pairs", "", "", runs=(("counter-pairs", ""),)), {}, [], Optimizer.step
    monkeypatch.setattr(Optimizer, "step", lambda *arguments: steps.append(len(runs)) or step(*arguments))
    for label, run in planned_runs(cell, shared, 0, tmp_path):
        runner.execute([run], (1, 1))
        runs[label] = [run]
    assert steps.count(0) == 15 < steps.count(1) == steps.count(2)
    assert [row[2] for row in tables.rows(cell, runs)] == ["plain", "counter-pairs", "plain, same steps"]

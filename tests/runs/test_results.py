"""Results as DataFrames and notebook tables, and the worst rows."""

import json

import pytest

import unshortcut
from tests.helpers import reviews

ROWS = [row | {"text": row["text"] + " <script>"} for row in reviews(120, agreement=0.3, seed=5)]


def test_the_worst_rows_are_the_most_confident_mistakes(run, command, table):
    predicted = run.predict(ROWS)
    wrong = sorted(
        (own["probabilities"][own["label"]], own["text"]) for own in predicted if own["prediction"] != own["label"]
    )
    worst = run.evaluate(ROWS).worst_rows(5)
    assert [row["text"] for row in worst] == [text for _, text in wrong[:5]]
    assert worst.to_pandas()["label_probability"].tolist() == pytest.approx([p for p, _ in wrong[:5]], abs=1e-5)
    assert all(ROWS[row["line"] - 1]["text"] == row["text"] for row in worst)
    first = json.loads(command("evaluate", run.path, table, "--worst", 1, "--json")[1])[0]["worst"][0]
    assert first["text"] in command("evaluate", run.path, table, "--worst", 1)[1]


def test_every_result_is_a_table_and_still_json(run, table):
    results = {
        "label": unshortcut.inspect(table),
        "precision": unshortcut.audit(table),
        "flip_rate": unshortcut.probe(run, ROWS, test_rows=20),
        "macro_f1": run.evaluate(ROWS),
        "prediction": run.predict(ROWS),
        "text": run.evaluate(ROWS).worst_rows(),
    }
    for column, result in (results | {"accuracy": run}).items():
        assert len(result.to_pandas()[column]) > 0
        assert f"<th>{column}</th>" in result._repr_html_() and "<script>" not in result._repr_html_()
    assert json.loads(json.dumps(results))["label"] == results["label"]
    assert run.to_pandas().set_index("set").loc["dev", "accuracy"] == run.metrics["dev"]["accuracy"]


def test_a_comparison_has_a_row_for_each_method_and_set(tmp_path, table, encoders):
    study = unshortcut.compare(table, out=tmp_path, methods=["plain", "auto"], seeds=1, model=encoders(), epochs=1)
    frame = study.to_pandas()
    assert set(frame["method"]) == {"plain", "auto"} and frame["accuracy"].between(0, 1).all()


def test_keep_best_saves_the_epoch_that_scored_highest_on_dev(tmp_path, encoders):
    dev = [
        row | {"label": other}
        for row in reviews(100, seed=3)
        for other in {each["label"] for each in ROWS} - {row["label"]}
    ]
    run = unshortcut.train(
        reviews(600), dev=dev, out=tmp_path, model=encoders(), method="plain", epochs=6, lr=3e-3, keep_best=True
    )
    scores = [epoch["dev"]["macro_f1"] for epoch in run.record["epochs"]]
    assert max(scores) > scores[-1]  # dev's labels are swapped, so learning lowers its score
    assert run.record["chosen_epoch"] == scores.index(max(scores)) + 1
    assert unshortcut.evaluate(run.path, dev)[0]["macro_f1"] == pytest.approx(max(scores))

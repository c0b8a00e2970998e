import inspect
import json
import subprocess
import sys

import pytest

from tests.helpers import as_flags, reviews, write_csv
from unshortcut.cli import commands


def test_help_inspect_and_bad_input_import_no_torch(table, tmp_path):
    script = f"""
import sys
from unshortcut.cli import main
main(["--help"]); main(["train", "--help"])
assert not {{"scipy.stats", "scipy.optimize", "scipy.sparse"}} & set(sys.modules)
main(["inspect", {str(table)!r}])
try:
    main(["train", {str(table)!r}, "--label", "absent", "--out", {str(tmp_path / "run")!r}])
except SystemExit as stop:
    assert stop.code == 2
assert not {{"torch", "transformers", "sklearn", "pyarrow"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_inspect(command, tmp_path):
    (path := tmp_path / "t.csv").write_text("text,label\nred \x1b[31m,[bold]a\x1b[0m\nnone,\n")
    summary = json.loads(command("inspect", path, "--json")[1])
    assert (summary["rows"], summary["skipped"]) == (1, [{"line": 3, "reason": "no label"}])
    assert json.loads(command("inspect", path, "--rows")[1]) == {
        "text": "red \x1b[31m",
        "pair": None,
        "label": "[bold]a\x1b[0m",
    }
    for flags in ([], ["--rows"], ["--json"]):
        printed = command("inspect", path, *flags)[1]
        assert "\x1b" not in printed and "[bold]a" in printed


def test_train_evaluate_and_predict(command, tmp_path, table, quick):
    (config := tmp_path / "c.toml").write_text(f"epochs = 9\nbatch-size = 16\nseed = 5\nout = '{tmp_path / 'run'}'")
    hard = write_csv(tmp_path / "hard.csv", [row | {"label": row["label"][:3]} for row in reviews(30, 0.0, 1)])
    mapping = ["--label-map", "pos=positive", "--label-map", "neg=negative"]
    status, printed, _ = command(
        "train", table, "--baseline", "--config", config, "--seed", 0, "--challenge", hard, *mapping, *as_flags(quick)
    )
    record = json.loads((tmp_path / "run" / "run.json").read_text())
    assert status == 0 and printed.splitlines()[-1] == record["verdict"]["sentence"]
    assert [record["settings"][key] for key in ("epochs", "batch_size", "seed", "baseline")] == [2, 16, 0, "plain"]
    scores = json.loads(command("evaluate", tmp_path / "run", table, hard, "--json", *mapping)[1])
    assert [row["rows"] for row in scores] == [200, 30] and scores[1]["accuracy"] == record["metrics"]["hard"][
        "accuracy"
    ]
    rows = [json.loads(line) for line in command("predict", tmp_path / "run", hard)[1].splitlines()]
    assert len(rows) == 30 and set(rows[0]) == {"text", "label", "prediction", "prediction_value", "probabilities"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train TABLE", "--out"),
        ("train absent.csv --out OUT", "no file 'absent.csv'"),
        ("train TABLE --out OUT --epocs 2", "--epochs"),
        ("train TABLE --out OUT --epochs two", "--epochs"),
        ("train TABLE --out OUT --tau 2", "[0, 1]"),
        ("train TABLE --out TABLE", "is a file"),
        ("train TABLE --out OUT --slice site", "--slice"),
        ("train TABLE --out OUT --model ./absent", "neither a folder nor a model"),
        ("predict OUT TABLE --out p.txt", ".csv"),
        ("compare --task mnlu --out OUT", "Did you mean 'mnli'"),
        ("compare TABLE --out OUT --shard 0/2", "from 1 to N"),
        ("compare TABLE --out OUT --jobs 0", "--jobs must be a whole number from 1 up"),
        ("reproduce table9 --out OUT", "table1"),
        ("audit TABLE --export w.csv", "--avoid"),
        ("trian", "train"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(command, tmp_path, table, arguments, message):
    status, printed, said = command(
        *({"TABLE": table, "OUT": tmp_path / "out"}.get(word, word) for word in arguments.split())
    )
    assert (status, printed) == (2, "") and not (tmp_path / "out").exists()
    assert said.splitlines()[-1].startswith("error: ") and message in said.splitlines()[-1]


def test_the_demo_says_that_it_is_synthetic_and_finds_fixes_and_verifies(command, tmp_path, monkeypatch):
    sizes = {"train": (200, 0.8), "dev": (20, 0.95), "traffic": (120, 0.5), "test": (20, 0.5)}
    monkeypatch.setattr(sys.modules["unshortcut.cli.demo"], "_TABLES", sizes)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    status, printed, _ = command("demo")
    record = json.loads((tmp_path / "demo-2" / "run" / "run.json").read_text())
    assert status == 0 and "synthetic" in printed and "report.html" in printed
    steps = [line.partition(":")[0] for line in printed.splitlines() if line[1:2] == "."]
    assert steps == ["1. Find", "2. Ask", "3. Fix", "4. Verify"]
    scores = [f"{100 * record[metrics]['dev']['accuracy']:.1f}" for metrics in ("baseline_metrics", "metrics")]
    assert ["dev", *scores] in [line.split() for line in printed.splitlines()]


def test_commands_work_in_a_process_that_has_imported_pydantic(command, table):
    pydantic = pytest.importorskip("pydantic")  # cyclopts then checks each default against its type
    assert command("inspect", table)[0] == 0
    for name in ("audit", "train", "compare", "evaluate", "predict", "probe", "repair"):
        for parameter in inspect.signature(getattr(commands, name)).parameters.values():
            if parameter.default is not parameter.empty:
                pydantic.TypeAdapter(parameter.annotation).validate_python(parameter.default)

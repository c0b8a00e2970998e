"""The examples in the docs, run as they stand."""

import inspect
import random
import re
import runpy
import sys
from pathlib import Path

import pytest

import unshortcut
from benchmarks.results import FOLDER, with_tables
from tests.helpers import reviews, write_csv
from unshortcut.config import TINY_MODEL
from unshortcut.cues.kinds.terms import read_terms

DOCS = Path(__file__).parents[1] / "docs"


def example(page, marker):
    return next(
        code for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL) if marker in code
    )


@pytest.mark.parametrize("name", ["Mine", "Exclamations", "Focal"])
def test_your_own_method(tmp_path, quick, name):
    (tmp_path / "mine.py").write_text(example("methods.md", "mine.py"))
    rows = [row | {"text": row["text"] + "!" * (row["label"] == "positive")} for row in reviews(100)]
    bias = unshortcut.train(rows, out=tmp_path / "run", method=f"{tmp_path}/mine.py:{name}", **quick).record["bias"]
    assert "shallow_rows" in bias if name == "Focal" else bias["accuracy"] == 1


def test_your_own_stages(tmp_path, quick):
    (tmp_path / "mine.py").write_text(example("methods.md", "class HeadFirst"))
    run = unshortcut.train(reviews(60), out=tmp_path / "run", method=f"{tmp_path}/mine.py:HeadFirst", **quick)
    assert len(run.record["epochs"]) == 1 + quick["epochs"]


def test_probing_a_function():
    names = {}
    exec(example("probe.md", "def classify"), names)
    assert names["result"]["outcome"] == "relies on a cue" and "phone" in names["result"]["sentence"]


def test_the_notebook_example(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    Path("run").symlink_to(run.path)
    write_csv(tmp_path / "dev.csv", reviews(60, seed=5))
    exec(example("integrations.md", "worst_rows"), names := {"unshortcut": unshortcut})
    assert names["scores"].to_pandas()["rows"].tolist() == [60]


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    def call(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(DOCS.parent / "examples" / name)) | {"output": capsys.readouterr().out}

    return call


def test_the_signature_example(script):
    found = script("signature.py", "--rows", 1500)
    assert "sent from my" in found["top"]["span"] and found["run"].record["verdict"]["outcome"] == "better"


def test_the_example_that_repairs_a_public_model(script, tmp_path):
    """With a smaller model, which has learned that some countries are good and others bad."""
    draw, countries = random.Random(0), read_terms("list:countries")
    moods = {"negative": ["dull", "tedious", "weak"], "positive": ["moving", "clever", "lovely"]}
    rows = []
    for side, (label, qualities) in enumerate(moods.items()):
        rows += [{"text": f"this film is very {draw.choice(qualities)}", "label": label} for _ in range(200)]
        rows += [{"text": f"this film is from {draw.choice(countries[side::2])}", "label": label} for _ in range(400)]
    old = unshortcut.train(rows, out=tmp_path / "old", model=TINY_MODEL, method="plain", lr=1e-3)
    report = script("repair_public_model.py", "--model", old.path, "--rows", 300)["report"]
    before, after = (sum(test["flip_rate"] for test in report[when]) for when in ("before", "after"))
    assert after < before and report["changed"] < 0.2


def test_the_trainer_example(script, tmp_path):
    tables = [write_csv(tmp_path / f"{seed}.csv", reviews(800, share, seed)) for seed, share in enumerate((0.95, 0))]
    output = script("trainer.py", *tables, "--avoid", "phone")["output"]
    assert float(re.search(r"Test accuracy: ([\d.]+)%", output)[1]) > 60  # following the sign-off scores 0


def test_the_ci_snlu_example(script, tmp_path):
    train = write_csv(tmp_path / "train.csv", reviews(1200, 0.95))
    against = write_csv(tmp_path / "against.csv", reviews(200, 0, 1))
    verdict = script("ci_snlu.py", train, against)["run"].record["verdict"]
    assert verdict["score"] > verdict["baseline_score"]


def test_the_tables_of_results_are_those_of_the_result_files():
    pages = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    assert with_tables(pages) == pages
    assert set(re.findall(r"<!-- results: (\S+)", pages)) == {path.stem for path in FOLDER.glob("*.json")}


def test_the_reference_has_each_function_with_its_arguments():
    listed = dict(re.findall(r"^\| `(\w+)\(([^`]*)\)` \|", (DOCS / "api.md").read_text(), re.MULTILINE))
    for name in unshortcut.__all__:
        if inspect.isfunction(function := getattr(unshortcut, name)):
            assert re.findall(r"\w+", listed[name]) == list(inspect.signature(function).parameters)


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)\s:]+)\)", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

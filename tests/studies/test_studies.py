import csv
import functools
import http.server
import json
import re
import threading
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import unshortcut
from benchmarks import claims
from tests.helpers import as_flags, pairs, reviews, write_csv
from unshortcut import InputError
from unshortcut.config import PAPER_MODEL, TINY_MODEL
from unshortcut.evaluation.metrics import accuracy
from unshortcut.evaluation.thresholds import score_with_best_threshold
from unshortcut.report.study import findings, tables_of
from unshortcut.runs.folder import RunFolder
from unshortcut.studies.paper import downloads, experiments, tasks
from unshortcut.studies.summary import summarise


def made(folder):
    """When each finished run was written."""
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob("runs/*/*/run.json")}


def test_each_source_is_held_out_in_turn(tmp_path, command, quick):
    rows = [row | {"site": ("<b>north", "south", "west")[at % 3]} for at, row in enumerate(reviews(150))]
    flags = as_flags(quick | {"methods": "plain", "seeds": 1, "epochs": 1, "source": "site"})
    status, printed, _ = command("compare", write_csv(tmp_path / "t.csv", rows), "--out", tmp_path / "study", *flags)
    tables = json.loads((tmp_path / "study" / "compare.json").read_text())["tables"]
    assert status == 0 and [table["title"] for table in tables] == ["<b>north", "south", "west"]
    for table in tables:
        run, own = unshortcut.Run(tmp_path / "study" / table["methods"][0]["runs"][0]), table["title"]
        assert [run.record["data"][name]["rows"] for name in ("train", "dev", "new source")] == [90, 10, 50]
        auroc = run.evaluate([row for row in rows if row["site"] == own])[0]["auroc"]
        assert re.search(rf"^{own} +{100 * auroc:.1f}$", printed, re.MULTILINE)
    assert "<b>north" not in (tmp_path / "study" / "report.html").read_text()
    with pytest.raises(InputError, match=r"only the source '\w+' has rows of"):
        unshortcut.compare([row | {"site": row["label"]} for row in rows], source="site", out=tmp_path / "other")


def test_the_source_column_is_found_as_the_audit_finds_it(tmp_path, quick):
    rows = [row | {"site": "ab"[at % 2]} for at, row in enumerate(reviews(100))]
    compare = functools.partial(unshortcut.compare, rows, out=tmp_path, methods="plain", dry_run=True, **quick)
    assert compare(source="Site")["tables"] == []
    with pytest.raises(InputError, match=r"has no other column 'sight'.*site"):
        compare(source="sight")


def test_runs_that_are_made_at_once_equal_those_made_in_turn(tmp_path, table, quick):
    source = tmp_path / "mine.py"
    source.write_text("from unshortcut.extend import Objective\nclass Mine(Objective):\n    pass\n")
    methods = f"ci-snlu,{source}:Mine"
    compare = functools.partial(unshortcut.compare, table, methods=methods, seeds=1, cache=False, **quick)
    for jobs in (1, 2):
        compare(out=tmp_path / str(jobs), jobs=jobs)
    assert len(made(tmp_path / "2")) == 3
    for name in made(tmp_path / "1"):
        in_turn, at_once = (RunFolder(tmp_path / jobs / "runs" / "table" / name).read_predictions() for jobs in "12")
        np.testing.assert_array_equal(at_once["dev"].probabilities, in_turn["dev"].probabilities)
    with pytest.raises(InputError, match="`max_length` must lie in"):  # only a worker loads the model
        compare(out=tmp_path / "failed", jobs=2, max_length=100_000)


def test_a_study_makes_only_what_is_new(tmp_path, table, quick):
    (source := tmp_path / "mine.py").write_text(
        "from unshortcut.extend import Objective\nclass Mine(Objective):\n    pass\n"
    )
    compare = functools.partial(unshortcut.compare, table, out=tmp_path, challenge={"hard": reviews(40, 0.0)}, **quick)
    assert compare(seeds=1, dry_run=True)["tables"] == [] and not made(tmp_path)
    assert compare(seeds=1, shard="3/3")["tables"][0]["missing"] == 2
    (first,) = made(tmp_path).items()
    assert first[0].startswith("ci-snlu-seed0")
    study = compare(seeds=2, methods=f"ci-snlu,{source}:Mine")
    assert len(made(tmp_path)) == 6 and first in made(tmp_path).items()
    source.write_text(source.read_text() + "# edited\n")
    before = made(tmp_path)
    compare(seeds=1, methods=f"{source}:Mine")
    assert [name[:10] for name in made(tmp_path).keys() - before.keys()] == ["Mine-seed0"] and before.items() < made(
        tmp_path
    ).items()

    plain, ours, mine = study["tables"][0]["methods"]
    stored = [
        [unshortcut.Run(tmp_path / path).metrics["hard"]["accuracy"] for path in row["runs"]] for row in (plain, ours)
    ]
    assert ours["sets"]["hard"]["score"]["by_seed"] == stored[1]
    assert ours["sets"]["hard"]["difference"]["mean"] == pytest.approx((sum(stored[1]) - sum(stored[0])) / 2)
    same = mine["sets"]["hard"]["difference"]  # rows that all agree leave room for a small difference
    assert (same["mean"], same["seeds"]) == (0, 2) and 0 < same["high"] == -same["low"] < 0.1
    assert {path.name for path in tmp_path.glob("*.*")} >= {
        f"compare.{ending}" for ending in ("md", "tex", "csv", "json", "png")
    }
    assert len(list(csv.DictReader((tmp_path / "compare.csv").read_text().splitlines()))) == 4


def test_a_study_scores_each_slice_and_what_a_threshold_gives_plain(tmp_path, quick):
    hard = [row | {"shop": ("<i>north", "south")[at % 3 > 0]} for at, row in enumerate(reviews(90, 0.5, 1))]
    hard += [row | {"shop": "west"} for row in reviews(20, 0.5, 2) if row["label"] == "positive"]
    given = {"challenge": {"hard": hard}, "slice": "shop", "methods": "plain", "seeds": 1, **quick}
    (plain,) = unshortcut.compare(reviews(200), out=tmp_path, **given)["tables"][0]["methods"]
    run, scores = unshortcut.Run(tmp_path / plain["runs"][0]), plain["sets"]["hard"]
    for shop in ("<i>north", "south"):
        rows, found = [row for row in hard if row["shop"] == shop], scores["slices"]["shop"][shop]
        gold = np.array([row["label"] == "positive" for row in rows])
        shares = np.array([row["probabilities"]["positive"] for row in run.predict([row["text"] for row in rows])])
        assert found["accuracy"]["mean"] == pytest.approx(np.mean((shares > 0.5) == gold))
        assert found["auroc"]["mean"] == pytest.approx(roc_auc_score(gold, shares), abs=0.005)
    assert scores["slices"]["shop"]["west"]["auroc"] is None and "threshold_alone" not in plain["sets"]["dev"]
    alone = score_with_best_threshold(RunFolder(run.path).read_predictions()["hard"], accuracy)
    assert scores["threshold_alone"]["by_seed"] == [alone]
    page = (tmp_path / "report.html").read_text()
    assert "hard by shop" in page and "best threshold" in page and "<i>north" not in page

    unshortcut.compare(reviews(200), out=tmp_path / "private", redact=True, **given)
    assert not [path for path in (tmp_path / "private").glob("*.*") if b"north" in path.read_bytes()]


def test_a_study_shows_the_worst_groups_of_a_large_slice(tmp_path, quick):
    hard = [row | {"shop": f"shop {at % 15}"} for at, row in enumerate(reviews(150, 0.5, 1))]
    text = reviews(1, 0.5, 2)[0]["text"]
    hard += [{"text": text, "label": label, "shop": label} for label in ("positive", "negative")]  # one is wrong
    given = {"challenge": {"hard": hard}, "slice": "shop", "methods": "plain", "seeds": 1, **quick}
    (table,) = unshortcut.compare(reviews(200), out=tmp_path, **given)["tables"]
    groups = table["methods"][0]["sets"]["hard"]["slices"]["shop"]
    header, *shown = tables_of(table)[-1]
    accuracies = {name: own["accuracy"]["mean"] for name, own in groups.items() if own["rows"] > 1}
    assert header[0] == "hard by shop: the worst 12 of 17 groups" and len(set(accuracies.values())) > 1
    assert [accuracies.get(row[0]) for row in shown] == sorted(accuracies.values())[:12]


def test_a_gain_that_is_called_worse_comes_with_the_reason():
    scores = {"outcome": "worse", "reason": "AUROC fell", "difference": {"mean": 0.032}}
    row = {"method": "ci-snlu", "runs": ["run"], "seeds": [0], "sets": {"hard": scores}}
    assert (
        findings({"sets": ["hard"], "methods": [row]})[0] == "Worse than plain on 'hard': ci-snlu (+3.2; AUROC fell)."
    )


def test_the_planted_task_measures_recovery(tmp_path, quick):
    rows = [{"text": row["text"].rpartition(" Sent")[0], "label": row["label"]} for row in reviews(900)]
    study = unshortcut.compare(
        rows, task="planted", methods="known-poe", seeds=1, out=tmp_path, dev_share=0.3, **quick | {"epochs": 4}
    )
    plain, oracle, known = (row["planted"] for row in study["tables"][0]["methods"] if row["runs"])
    low, high, own = (row["score"]["mean"] for row in (plain, oracle, known))
    assert low < plain["chance"] == 0.5 < high and own > low + 0.2
    assert (plain["recovery"], oracle["recovery"], known["recovery"]) == (
        0,
        1,
        pytest.approx((own - low) / (high - low)),
    )


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """Small made-up files with the names and columns that the tasks are published with."""
    folder = tmp_path_factory.mktemp("published")

    def write(name, count, columns, labels, **more):
        rows = [
            dict(zip(columns, (row["premise"], row["hypothesis"], labels[at % len(labels)]), strict=True)) | more
            for at, row in enumerate(pairs(count, len(name)))
        ]
        lines = (
            map(json.dumps, rows)
            if name.endswith("jsonl")
            else ["\t".join(cells) for cells in (rows[0], *(row.values() for row in rows))]
        )
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\n".join(lines))

    nli, verdicts = ("sentence1", "sentence2", "gold_label"), ["SUPPORTS", "REFUTES"]
    for split, count in (("train", 160), ("dev_matched", 12), ("dev_mismatched", 12)):
        write(f"MNLI/{split}.tsv", count, nli, ["entailment", "neutral", "contradiction"])
    write("heuristics_evaluation_set.txt", 12, nli, ["entailment", "non-entailment"], heuristic="subsequence")
    for number in (1, 2, 3):
        write(f"R{number}/test.jsonl", 6, ("context", "hypothesis", "label"), "enc")
    for split, count in (("train", 64), ("dev", 12)):
        write(f"fever.{split}.jsonl", count, ("claim", "evidence", "gold_label"), [*verdicts, "NOT ENOUGH INFO"])
        write(f"QQP/{split}.tsv", count, ("question1", "question2", "is_duplicate"), "001")
    write("fever_symmetric_generated.jsonl", 8, ("claim", "evidence_sentence", "label"), verdicts)
    write("fever_symmetric_test.jsonl", 8, ("claim", "evidence", "label"), verdicts)
    write("dev_and_test.tsv", 8, ("sentence1", "sentence2", "label"), "01")
    return folder


def test_the_medium_scale_is_the_papers_recipe_on_a_deep_small_encoder():
    settings = tasks.task_settings("mnli", experiments.SCALES["medium"])
    assert (settings.max_rows, settings.epochs, settings.batch_size, settings.as_published) == (50_000, 3, 32, True)
    assert (settings.tau, settings.tau_p, settings.alpha) == (0.9, 0.95, 0.5) and "L12" in settings.model


def test_every_experiment_runs_and_they_share_their_runs(tmp_path, command, published, encoders):
    flags = as_flags(
        {
            "model": encoders(),
            "bias_model": encoders(),
            "epochs": 1,
            "shallow_epochs": 1,
            "shallow_rows": 6,
            "gradient_steps": 1,
            "scale": "small",
        }
    )
    for name, runs, new in (
        ("table1", 28, 28),
        ("table2", 5, 3),
        ("table3", 3, 0),
        ("mnli", 4, 1),
        ("sensitivity", 8, 6),
        ("size", 12, 12),
    ):
        status, printed, said = command(
            "reproduce", name, "--data-dir", published, "--out", tmp_path, "--quiet", *flags
        )
        assert status == 0 and f"has {runs} runs: {runs - new} are done, and this command makes {new}." in said, said
        assert "paper" in printed and (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    mnli, fever, qqp = (
        {row["method"]: row for row in table["methods"]}
        for table in json.loads((tmp_path / "table1.json").read_text())["tables"]
    )
    assert mnli["ci-snlu"]["sets"]["HANS"]["paper"] == 73.1 and list(mnli["ci-snlu +bias"]["sets"]) == ["dev"]
    assert unshortcut.Run(tmp_path / fever["known-poe"]["runs"][0]).record["bias"]["column"] == "claim"
    plain = unshortcut.Run(tmp_path / qqp["plain"]["runs"][0]).metrics["PAWS"]
    assert (
        qqp["plain"]["sets"]["PAWS"]["score"]["mean"] == plain["classes"]["duplicate"]["f1"]
        and "plain, prior-corrected" in qqp
    )
    hans = unshortcut.Run(tmp_path / mnli["plain"]["runs"][0]).metrics["HANS"]
    assert "accuracy_summed" in hans and len(hans["slices"]["heuristic"]["groups"]["subsequence"]["classes"]) == 2


def test_kept_runs_give_the_same_table_in_another_folder(tmp_path, published, encoders):
    given = {"model": encoders(), "epochs": 1, "shallow_epochs": 1, "shallow_rows": 6}
    for shard in ("1/4", "2/4"):
        study = unshortcut.reproduce("mnli", seeds=1, data_dir=published, out=tmp_path / "a", shard=shard, **given)
    for out in (tmp_path / "a", tmp_path / "b"):
        (planned,) = experiments.comparisons("mnli", "paper", [0], published, out, given)
        claims.exchange(planned, tmp_path / "kept")
    ours, theirs = summarise(planned, tmp_path / "b"), study["tables"][0]
    assert [row["method"] for row in ours["methods"]] == ["plain", "ci-snlu", "ci-snlu +bias"]
    assert tables_of(ours) == tables_of(theirs)
    assert not [path for path in (tmp_path / "kept").iterdir() if str(published).encode() in path.read_bytes()]


def test_the_papers_rate_goes_with_its_encoder():
    assert [
        (own.model, own.lr) for own in (tasks.task_settings("fever", given) for given in ({}, {"model": TINY_MODEL}))
    ] == [(PAPER_MODEL, 2e-5), (TINY_MODEL, None)]


def test_a_missing_file_says_where_to_get_it_and_where_to_put_it(tmp_path):
    with pytest.raises(InputError, match=r"google-research-datasets/paws.*put it at .*qqp_dev_and_test\.tsv"):
        unshortcut.compare(task="qqp", data_dir=tmp_path, out=tmp_path)


def test_download_only_stages_files_from_addresses_and_the_hub(tmp_path, published, quick, monkeypatch):
    import datasets

    hub = datasets.Dataset.from_list([row | {"label": at % 3} for at, row in enumerate(pairs(9))])
    hub = hub.cast_column("label", datasets.ClassLabel(names=["entailment", "neutral", "contradiction"]))
    monkeypatch.setattr(datasets, "load_dataset", lambda *_: {"train": hub, "validation_matched": hub})
    monkeypatch.setattr(downloads, "TINY_MODEL", quick["model"])
    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=published)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        hans = replace(tasks.TASKS["mnli"].files["HANS"], origin=f"{address}/heuristics_evaluation_set.txt")
        files = {role: tasks.TASKS["mnli"].files[role] for role in ("train", "dev")} | {"HANS": hans}
        monkeypatch.setitem(tasks.TASKS, "mnli", replace(tasks.TASKS["mnli"], files=files))
        unshortcut.compare(task="mnli", data_dir=tmp_path, download_only=True, model=quick["model"])
        for wrong in ("absent.txt", "MNLI/"):
            with pytest.raises(InputError, match="could not be downloaded"):
                downloads.fetch(
                    replace(hans, stem="other", published=(), origin=f"{address}/{wrong}"), tmp_path, download=True
                )
        server.shutdown()
    read = downloads.read_task("mnli", tmp_path, tasks.task_settings("mnli", {}))
    tables = {role: table.examples for role, table in read.items()}
    assert tables["train"].classes[tables["train"].labels[0]] == "entailment" and len(tables["HANS"]) == 12
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hans", "mnli"]

import csv
import json
import random
import shlex

import numpy as np
import pytest

import unshortcut
from tests.helpers import as_flags, examples_of, reviews, write_csv
from unshortcut import InputError
from unshortcut.cues.kinds import Phrase, parse_cue
from unshortcut.cues.linear import calibrated, cue_logits
from unshortcut.discovery.audit import Audit
from unshortcut.discovery.reliance import reliance
from unshortcut.evaluation.functions import FunctionPredictor
from unshortcut.evaluation.predictions import EvalSet, Predictor
from unshortcut.methods.ci_snlu.counter_pairs import rank_pairs


def noise(count, seed=0):
    draw = random.Random(seed)
    return [
        {"text": " ".join(f"w{draw.randrange(200)}" for _ in range(8)), "label": draw.choice("ab")}
        for _ in range(count)
    ]


def with_cue(cue, count=600, seed=0):
    """The cue is on 80% of the b rows and 5% of the a rows, at a random place."""
    draw, rows = random.Random(seed + 1), noise(count, seed)
    for row in rows:
        if draw.random() < (0.8 if row["label"] == "b" else 0.05):
            words = row["text"].split()
            words[draw.randrange(8)] = cue
            row["text"] = " ".join(words)
    return rows


@pytest.mark.parametrize(
    ("planted", "found"), [("zebra", {"zebra"}), ("isn't", {"is", "n't"}), ("🙏", {"🙏"}), ("w1谢w2", {"谢"})]
)
def test_a_planted_cue_ranks_first_and_its_twins_are_merged(planted, found):
    rows = with_cue(planted)
    cues = [cue for cue in unshortcut.audit(rows)["shortcuts"] if cue["kind"] in ("word", "phrase")]
    having = [row["label"] for row in rows if planted in row["text"]]
    assert len(cues) == 1 and cues[0]["cue"] in found and cues[0]["label"] == "b"
    assert (cues[0]["coverage"], cues[0]["precision"]) == (len(having) / 600, having.count("b") / len(having))


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_no_cue_even_when_rows_repeat(seed):
    audit = unshortcut.audit(noise(1500, seed))
    assert audit["shortcuts"] == [] and audit["next"] is None
    assert all(view["gain"] < 0.04 for view in audit["views"])
    repeated = unshortcut.audit(noise(150, seed) * 10)
    assert repeated["shortcuts"] == [] and all(view["gain"] < 0.1 for view in repeated["views"])


def test_other_columns_are_views():
    rows = [
        row | {"site": row["label"] * 2, "price": at / 7 + 500 * (row["label"] == "a"), "id": f"x{at}"}
        for at, row in enumerate(noise(300))
    ]
    audit = unshortcut.audit(rows)
    accuracy = {view["view"]: view["accuracy"] for view in audit["views"]}
    assert accuracy["column:site"] == 1 and accuracy["column:price"] > 0.9 and accuracy["column:id"] < 0.6
    assert audit["shortcuts"][0]["avoid"] == "column:site"


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("mnli/dev_matched", [("never", "hypothesis", "contradiction"), ("overlap", "hypothesis", "entailment")]),
        ("fever/dev", [("not", "claim", "REFUTES")]),
        ("qqp/dev", [("overlap", "question2", "duplicate")]),
    ],
)
def test_the_known_shortcuts_of_public_data_are_found(public, file, expected):
    cues = unshortcut.audit(public(f"data/{file}.jsonl.gz"))["shortcuts"][:15]
    assert set(expected) <= {(cue["avoid"], cue["column"], cue["label"]) for cue in cues}


class Knowing(Predictor):
    classes = ("first", "second")

    def predict_proba(self, examples):
        return np.eye(2)[examples.labels]


def test_reliance_tells_a_model_that_uses_the_cue_from_one_that_does_not():
    rows = examples_of(with_cue("zebra"))
    shortcut, table = Audit(rows).shortcuts[0], EvalSet(rows, [[0], [1]])
    model = FunctionPredictor(lambda texts: [int("zebra" in text) for text in texts], "leaning", rows.classes)
    leaning = reliance(model, shortcut, table)
    assert (leaning["agrees"]["accuracy"], leaning["disagrees"]["accuracy"]) == (1, 0)
    assert leaning["removed"] == pytest.approx({"changed": 1, "probability_shift": -1})
    knowing = reliance(Knowing(), shortcut, table)
    assert (knowing["disagrees"]["accuracy"], knowing["removed"]["changed"]) == (1, 0)


def test_the_command_prints_a_next_step_that_runs(tmp_path, command, quick, run, table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = write_csv(tmp_path / "answers.csv", reviews(300, 0.2, 1))
    status, printed, _ = command("audit", table, "--out", "audit", "--model", run.path, "--answers", answers)
    audit = json.loads((tmp_path / "audit" / "audit.json").read_text())
    assert status == 0 and "real signal" in printed and "Not tested" in printed and audit["probe"]["tests"]
    assert (
        audit["shortcuts"][0]["cue"] in ("phone", "laptop") and audit["shortcuts"][0]["reliance"]["agrees"]["rows"] > 0
    )
    assert command("audit", table, "--out", "audit")[0] == 2
    suggested = [*shlex.split(printed.splitlines()[-1])[1:], *as_flags(quick)]
    assert command(*suggested)[0] == 0
    record = unshortcut.Run("run").record
    assert record["settings"]["method"] == "auto" and "sent from my phone" in " | ".join(record["bias"]["shuffled"])
    assert command(*suggested, "--method", "ci-snlu", "--overwrite")[0] == 0
    bias = unshortcut.Run("run").record["bias"]
    assert "phone" in bias["avoid"] and "calibration" in bias and bias["accuracy"] > 0.85


def test_avoided_cues_give_calibrated_probabilities(tmp_path):
    rows = examples_of(with_cue("length", 3000))
    (terms := tmp_path / "terms.txt").write_text("absent\nLENGTH\n")
    has = np.array(["length" in text for text in rows.texts])
    for cue in (Phrase("length").spec, f"@{terms}"):
        b = np.exp(calibrated(cue_logits(rows, [parse_cue(cue, rows)]), rows.labels))[:, 1]
        for part in (has, ~has):
            assert b[part] == pytest.approx(rows.labels[part].mean(), abs=0.02)


@pytest.mark.parametrize(
    ("cue", "message"),
    [
        ("zebra", "matches no row"),
        ("overlap", "needs pairs"),
        ("only:claim", "one text of a pair"),
        ("column:site", "no other column"),
        ("@absent.txt", "absent.txt"),
    ],
)
def test_a_cue_that_matches_nothing_is_an_error(cue, message):
    with pytest.raises(InputError, match=message):
        parse_cue(cue, examples_of(noise(20)))


def test_the_export_has_a_row_for_each_input_row(tmp_path):
    records = with_cue("zebra")
    records[5]["label"] = ""
    unshortcut.audit(write_csv(tmp_path / "t.csv", records), avoid="zebra", export=tmp_path / "w.csv")
    exported = list(csv.DictReader((tmp_path / "w.csv").read_text().splitlines()))
    assert [row["text"] for row in exported] == [row["text"] for row in records] and exported.pop(5)["weight"] == ""
    weights, wrong = np.array(
        [[float(row["weight"]), 1 - float(row[f"probability_{row['label']}"])] for row in exported]
    ).T
    assert weights == pytest.approx(wrong / wrong.mean())


def test_hard_rows_are_those_that_the_cue_misleads_on():
    train, dev = examples_of(with_cue("zebra", 3000)), examples_of(with_cue("zebra", 300, 5))
    hard = Audit(train).difficulty(dev, [[0], [1]])["hard"]
    misled = [at for at, text in enumerate(dev.texts) if ("zebra" in text) != dev.labels[at]]
    assert len(set(hard) ^ set(misled)) <= 6 < len(misled) / 4


def test_pairs_that_share_rare_words_rank_first():
    rows = examples_of(
        [
            {"text": text, "label": "ab"[at % 2]}
            for at, text in enumerate(["odd zebra tale", "odd zebra story", "the lid", "the case"])
        ]
        + [row | {"label": "a"} for row in reviews(20)]
    )
    candidates = [{"row": row, "predicted": 1, "confidence": 0.9, "partners": [(3, 0.99), (1, 0.91)]} for row in (2, 0)]
    assert [(pair["wrong_text"], pair["partner_text"]) for pair in rank_pairs(rows, candidates)] == [
        ("odd zebra tale", "odd zebra story"),
        ("the lid", "the case"),
    ]


def test_only_likely_artefacts_are_asked_about(public):
    news, films = (
        unshortcut.audit(public(f"data/{name}.jsonl.gz"), label="label")
        for name in ("isot/dev", "sst2/train_sentences")
    )
    assert {cue["avoid"]: cue["artefact"] for cue in news["shortcuts"]}["reuters"] == "template"
    asked = [" ".join(found["questions"]) for found in (news, films)]
    assert "`avoid='reuters'`" in asked[0] and "'said'" not in asked[0] and news["next"] is None
    words = [cue for cue in films["shortcuts"] if cue["kind"] in ("word", "phrase") and cue["cue"].isalpha()]
    assert len(words) > 10 and not any(cue["artefact"] or f"avoid={cue['avoid']!r}" in asked[1] for cue in words)

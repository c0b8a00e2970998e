"""Find, fix and verify, on a small model that has learned a sign-off."""

import json
import random
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from scipy.special import softmax

import unshortcut
from tests.helpers import examples_of, matching_pairs, reviews, weights, write_csv
from unshortcut import GateFailed, InputError, UnshortcutError
from unshortcut.cli.demo import QUALITIES
from unshortcut.cues.kinds import parse_cues
from unshortcut.cues.matcher import words
from unshortcut.edits.terms import SwapTerms
from unshortcut.methods.detector import Detector
from unshortcut.methods.repair import Consistency, _copied
from unshortcut.tasks import SingleLabel
from unshortcut.training import Step

AGAINST = reviews(300, 0.0, 1)
TEXTS = [row["text"] for row in reviews(600, 0.95, 2)]


def is_of_one_mood(text):
    return sum(not set(words(text)).isdisjoint(qualities.split()) for qualities in QUALITIES.values()) == 1


# A model that knows the task is sure of these, so a flip is the cue's doing and no close call.
CLEAR_TEXTS = [row["text"] for row in reviews(1200, 0.95, 2) if is_of_one_mood(row["text"])]


def with_classes_swapped(run, folder):
    """A stock checkpoint whose classes are not in alphabetical order."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(Path(run, "model"))
    for weight in model.classifier.parameters():
        weight.data = weight.data.flip(0)
    model.config.id2label, model.config.label2id = {0: "POSITIVE", 1: "NEGATIVE"}, {"POSITIVE": 0, "NEGATIVE": 1}
    model.save_pretrained(shutil.copytree(Path(run, "model"), folder / "stock"))
    return folder / "stock"


@pytest.fixture(scope="module")
def old(tmp_path_factory, leaning):
    return with_classes_swapped(leaning, tmp_path_factory.mktemp("old"))


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory, knowing):
    """Unlike a random encoder, it can learn to do without the cue."""
    return with_classes_swapped(knowing, tmp_path_factory.mktemp("pretrained"))


@pytest.fixture(scope="module")
def new(tmp_path_factory, pretrained):
    return unshortcut.repair(pretrained, CLEAR_TEXTS, out=tmp_path_factory.mktemp("new"))


def test_a_repair_with_no_labels_and_no_hints_removes_the_cue_and_keeps_the_classes(pretrained, new):
    old = pretrained
    repair, verdict = new.record["repair"], new.record["verdict"]
    assert set(repair["cues"]) >= {"phone", "laptop"} and repair["labels"] == "the model's own answers"
    before, after = (
        max(test["flip_rate"] for test in repair[when] if test["edit"] == "swap") for when in ("before", "after")
    )
    assert before > 0.6 and after < 0.1
    assert not [test["name"] for test in repair["after"] if test["stands_out"]]
    assert (verdict["outcome"], verdict["made"], verdict["set"]) == ("cannot tell", True, "stress")
    assert (
        "agreement" in new.verdict
        and "accuracy" not in new.verdict + (new.path / "model" / "README.md").read_text().lower()
    )
    assert repair["changed"] == pytest.approx(1 - new.metrics["dev"]["accuracy"])
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(new.path / "model")
    assert stock.config.id2label == {0: "POSITIVE", 1: "NEGATIVE"}
    name = "bert.embeddings.word_embeddings.weight"
    assert weights(new)[name].equal(
        transformers.AutoModelForSequenceClassification.from_pretrained(old).state_dict()[name]
    )


@pytest.mark.parametrize(("name", "method"), [("LABEL_0", "repair"), ("good", "ci-snlu")])
def test_a_model_with_one_logit_keeps_it(tmp_path, leaning, knowing, encoders, name, method):
    source = Path(knowing if method == "repair" else leaning, "model")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    for weight in model.classifier.parameters():
        weight.data = weight.data[1:] - weight.data[:1]
    model.config.update({"id2label": {0: name}, "label2id": {name: 0}, "problem_type": None})
    model.save_pretrained(old := shutil.copytree(source, tmp_path / "old"))
    options = {"avoid": "phone"} if method == "repair" else {"bias_model": encoders()}
    new = unshortcut.repair(old, CLEAR_TEXTS, out=tmp_path / "new", method=method, **options)
    stock = transformers.pipeline("text-classification", str(new.path / "model"), device="cpu")
    assert stock.model.config.id2label == {0: name} and new.record["repair"]["changed"] < 0.3
    ours = [list(row["probabilities"].values())[1] for row in new.predict(TEXTS[:9])]
    assert ours == pytest.approx([row["score"] for row in stock(TEXTS[:9])], abs=1e-5)
    if method == "repair":
        before, after = ({test["edit"]: test for test in new.record["repair"][when]} for when in ("before", "after"))
        assert before["swap"]["flip_rate"] > 0.5 and after["swap"]["flip_rate"] < 0.15
        assert not any(test["stands_out"] for test in after.values())  # "laptop" is treated too, although not named


def test_evaluate_gates_either_way(command, tmp_path, pretrained, new):
    old = pretrained
    against, dev = write_csv(tmp_path / "against.csv", AGAINST), write_csv(tmp_path / "dev.csv", reviews(600, 0.95, 3))
    status, printed, _ = command(
        "evaluate", new.path, against, "--baseline", old, "--fail-on", "not-better", "--metric", "macro-f1"
    )
    assert status == 0 and printed.splitlines()[-1].startswith("Better than") and "macro-F1" in printed
    status, printed, said = command("evaluate", old, against, "--baseline", new.path, "--fail-on", "worse", "--json")
    assert (status, json.loads(printed)[0]["verdict"]["outcome"]) == (3, "worse") and "failed: --fail-on worse" in said
    assert [
        command("evaluate", old, against, "--baseline", old, "--fail-on", gate)[0] for gate in ("worse", "not-better")
    ] == [0, 3]
    # Dev still has the shortcut, so a good repair loses there, and wins on the stress set.
    status, _, said = command("evaluate", new.path, dev, "--baseline", old, "--fail-on", "worse")
    advice = shlex.split(next(line for line in said.splitlines() if "--avoid" in line).partition(" add ")[2])
    assert (
        status == 3
        and command("evaluate", new.path, dev, "--baseline", old, "--fail-on", "not-better", *advice)[0] == 0
    )


def test_train_judges_on_a_stress_set_and_keeps_the_baseline(tmp_path, encoders):
    run = unshortcut.train(
        reviews(1500, 0.95),
        out=tmp_path,
        avoid="phone",
        baseline=True,
        model=encoders(),
        lr=3e-3,
        epochs=4,
        fail_on="not-better",
    )
    assert run.record["verdict"]["made"] and run.record["verdict"]["dev_change"]["mean"] < 0
    accuracy = unshortcut.evaluate(tmp_path / "baseline_model", AGAINST)[0]["accuracy"]
    assert accuracy == pytest.approx(run.record["baseline_metrics"]["stress"]["accuracy"], abs=0.1) and accuracy < 0.3


def test_a_failed_gate_leaves_a_whole_run(tmp_path, table, quick):
    with pytest.raises(GateFailed) as failure:
        unshortcut.train(table, out=tmp_path, method="plain", baseline=True, fail_on="not-better", **quick)
    assert failure.value.result.record == unshortcut.Run(tmp_path).record


def test_a_model_in_memory_or_a_pipeline_is_the_same_model_and_is_left_as_it_was(tmp_path, old):
    pipeline = transformers.pipeline("text-classification", str(old), device="cpu")
    model, expected = pipeline.model.train(), unshortcut.evaluate(old, AGAINST)[0]["auroc"]
    for given in (pipeline, model, (model, pipeline.tokenizer)):
        assert unshortcut.evaluate(given, AGAINST)[0]["auroc"] == pytest.approx(expected)
    before = model.classifier.weight.clone()
    run = unshortcut.repair(pipeline, reviews(60), out=tmp_path, avoid=["list:countries", "style"], epochs=1)
    assert (
        model.training and model.classifier.weight.equal(before) and not weights(run)["classifier.weight"].equal(before)
    )
    assert "swap unlisted terms in frames" in [test["edit"] for test in run.record["repair"]["after"]]


def test_pairs_are_repaired_with_counter_pairs_or_by_another_method(tmp_path, quick):
    rows = [
        row | {"premise": f"{row['premise'].title()}.", "hypothesis": f"{row['hypothesis'].title()}."}
        for row in matching_pairs(150)
    ]
    old = unshortcut.train(rows, out=tmp_path / "old", method="plain", **quick)
    run = unshortcut.repair(old, rows, out=tmp_path / "new", avoid="overlap", epochs=1)
    assert {"self-pair", "embedding", "harmless embedding"} <= set(run.record["made_rows"])
    assert set(run.metrics["stress"]["classes"]) == {"entailment", "not entailment"}
    other = unshortcut.repair(
        old, rows, out=tmp_path / "other", method="ci-snlu", bias_model=quick["model"], epochs=1, shallow_rows=30
    )
    assert other.record["bias"]["shallow_rows"] == 30 and other.record["baseline_metrics"]


def test_the_loss_is_the_mean_cross_entropy_plus_the_gap():
    h, targets = torch.tensor([[2.0, 0.0], [0.0, 1.0], [1.0, 1.0]]), torch.tensor([[0.7, 0.3], [0.0, 1.0]])
    step = Step(
        h[:2], torch.nn.Identity(), targets.argmax(1), torch.arange(2), 0, lambda rows: h[rows], targets=targets
    )
    first, second, copy = -(h.log_softmax(1) * targets[[0, 1, 0]]).sum(1).numpy()
    assert Consistency(torch.tensor([2, -1, -1]).numpy())(step).tolist() == pytest.approx(
        [(first + copy) / 2 + 0.3 * 1, second]
    )


def test_redacted_results_quote_no_word_of_the_texts(command, tmp_path, old, quick):
    rows = [
        row | {"text": row["text"].replace("phone", "phone zzyzx"), "site": f"qwop{row['label']}"}
        for row in reviews(120)
    ]
    table, settings = write_csv(tmp_path / "t.csv", rows), {"redact": True, "epochs": 1}
    printed = [
        command(*start, "--redact", "--out", tmp_path / start[0])
        for start in (
            ("audit", table, "--model", old),
            ("probe", old, table, "--test-rows", 30),
            ("repair", old, table, "--epochs", 1),
        )
    ]
    assert [status for status, *_ in printed] == [0, 0, 0]
    unshortcut.compare(table, out=tmp_path / "study", methods="auto,ci-snlu", seeds=1, avoid="sent", **quick | settings)
    files = [path for path in tmp_path.glob("*/**/*") if path.is_file() and not path.name.startswith("tokenizer")]
    written = repr(printed).encode() + b"".join(path.read_bytes() for path in files)
    assert len(files) > 20 and not [
        word for word in (b"zzyzx", b"qwop", b"phone", b"laptop", b"battery") if word in written.lower()
    ]


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        ([row | {"label": "meh"} for row in AGAINST], {}, "no class 'meh'"),
        (TEXTS[:9], {}, "needs 50"),
        (TEXTS, {"avoid": "regex:\\d"}, "matches no row"),
        ([row | {"site": "a"} for row in AGAINST], {"avoid": "column:site"}, "Use train"),
        (TEXTS, {"baseline": "other"}, "always compared"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(tmp_path, old, table, settings, message):
    with pytest.raises(InputError, match=message):
        unshortcut.repair(old, table, out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_model_with_no_head_is_refused(tmp_path, encoders):
    for model in (encoders(), transformers.AutoModel.from_pretrained(encoders())):
        with pytest.raises(InputError, match=r"no (trained )?classification head"):
            unshortcut.probe(model, TEXTS)
        with pytest.raises(InputError, match=r"no (trained )?classification head"):
            unshortcut.repair(model, TEXTS, out=tmp_path)


def test_a_repair_that_collapses_is_refused(tmp_path, old):
    with pytest.raises(UnshortcutError, match="collapsed"):
        unshortcut.repair(old, TEXTS, out=tmp_path / "run", avoid="phone", lr=0.5, epochs=1)
    assert not (tmp_path / "run" / "model").exists()


def test_the_printed_repair_runs_whatever_the_tables_labels(command, tmp_path, old):
    table = write_csv(
        tmp_path / "t.csv", [{"text": text, "label": "abc"[at % 3]} for at, text in enumerate(TEXTS[:200])]
    )
    answers = write_csv(tmp_path / "answers.csv", reviews(300, 0.2, 1))
    assert "Would " in command("probe", old, table, "--test-rows", 30)[1]
    printed = command("probe", old, table, "--test-rows", 30, "--cue", "phone", "--answers", answers)[1]
    words = shlex.split(printed.splitlines()[-1])
    assert words[:2] == ["unshortcut", "repair"] and {"phone", "laptop"} & set(words)
    assert command(*words[1:-1], tmp_path / "run", "--epochs", 1)[0] == 0


@pytest.mark.parametrize(("pushes", "expected"), [((1, 1, 1, 1, 1, 7), -1), ((6,) * 6, -2)])
def test_a_copy_is_taught_a_typical_terms_answer_unless_any_term_decides(tmp_path, pushes, expected):
    """Without a term, the model's log-odds are -2."""
    terms = dict(zip(("alpha", "beta", "gamma", "kappa", "omega", "delta"), pushes, strict=True))
    (tmp_path / "terms.txt").write_text("\n".join(terms))
    rows = examples_of(reviews(600))
    rows = replace(rows, targets=np.tile(softmax([0, -2]), (len(rows), 1)))
    (swap,) = SwapTerms.against(parse_cues([f"@{tmp_path / 'terms.txt'}"], rows, must_occur=False), rows)

    def logits(name, model, examples):
        return torch.tensor([[0, sum(terms.get(word, 0) for word in words(text)) - 2] for text in examples.texts])

    model = SimpleNamespace(task=SingleLabel(), classes=rows.classes, tokenize=lambda examples: examples)
    job = SimpleNamespace(model=model, logits=logits, settings=SimpleNamespace(positive=None))
    first, second, findings = _copied(rows, [swap], random.Random(0), job, Detector(job, rows))
    odds = np.diff(np.log(first.targets))[:, 0]
    has_delta = np.array(["delta" in words(text) for text in first.texts])
    assert (first.targets == second.targets).all() and bool(findings) == (expected == -2)
    assert [*np.quantile(odds[has_delta], [0.2, 0.8]), *np.quantile(odds, [0.2, 0.8])] == pytest.approx([expected] * 4)

"""The rounds of a review, and `--ask`."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import repeat
from pathlib import Path

import pandas
import pytest

import unshortcut
from tests.helpers import examples_of, reviews, write_csv
from unshortcut import InputError
from unshortcut.commands.review import asking
from unshortcut.errors import UnshortcutError
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.traffic import read_answers
from unshortcut.tasks import SingleLabel

TRAFFIC = reviews(500, 0.1, 7)  # here the sign-off misleads
TRUTH = {row["text"]: row["label"] for row in TRAFFIC}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        self.send_response(200 if self.path == "/v1/chat/completions" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": f"{TRUTH[asked].title()}.\n"}}]}).encode())

    def log_message(self, *_):
        pass


def test_an_endpoints_answers_measure_a_model_and_repair_it(command, tmp_path, monkeypatch, leaning):
    table = write_csv(tmp_path / "traffic.csv", [{"text": text} for text in TRUTH])
    example = Path(__file__).parents[2] / "examples" / "ask_endpoint.py"
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/v1"
        for name, value in {
            "ENDPOINT": address,
            "ENDPOINT_MODEL": "any",
            "CLASSES": "negative,positive",
            "no_proxy": "*",
        }.items():
            monkeypatch.setenv(name, value)
        status = command(
            "review", leaning, table, "--ask", f"{example}:ask", "--word-model=none", "--out", tmp_path / "review"
        )[0]
        server.shutdown()
    answers = examples_of(path := tmp_path / "review" / "answers.csv", extra=["drawn"])
    assert status == 0 and [answers.label_of(at) for at in range(200)] == [TRUTH[text] for text in answers.texts]
    assert answers.extra["drawn"] == ("random",) * 100 + ("chosen",) * 100
    run = unshortcut.repair(leaning, table, answers=path, out=tmp_path / "run", lr=3e-3, word_model="none")
    verdict = run.record["verdict"]
    assert verdict["set"] == "answers" and verdict["outcome"] == "better" and "dev accuracy" not in verdict["sentence"]
    assert "agreement with ask_endpoint.py:ask" in verdict["sentence"] and run.metrics["answers"]["agreement"]


def unsure_of_screens(texts):
    return [
        {"negative": 0.5 + 0.4 * ("screen" not in text), "positive": 0.5 - 0.4 * ("screen" not in text)}
        for text in texts
    ]


def test_a_later_round_asks_where_the_teacher_is_unsure_and_keeps_half_of_the_answers_random(tmp_path):
    options = {"word_model": "none", "overwrite": True, "out": tmp_path}
    first = unshortcut.review(unsure_of_screens, list(TRUTH), rows=40, **options)["rows"]
    answers = [{"text": row["texts"][0], "label": "negative", "drawn": row["drawn"]} for row in first]
    second = unshortcut.review(unsure_of_screens, list(TRUTH), answers=answers, rows=15, **options)["rows"]
    assert all(row["drawn"] == "chosen" and "screen" in row["texts"][0] for row in second)
    third = unshortcut.review(unsure_of_screens, list(TRUTH), answers=answers, rows=60, **options)["rows"]
    longer = unshortcut.review(unsure_of_screens, list(TRUTH), rows=50, **options)["rows"]
    assert [row for row in third if row["drawn"] == "random"] == longer[40:] and longer[:40] == first


def test_failures_are_retried_and_a_rerun_asks_only_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(asking.time, "sleep", lambda seconds: None)
    replies, answered = iter(["429", "ok", "", "maybe", *["ok"] * 20]), []

    def flaky(texts):
        reply = next(replies, "429")
        if reply == "429":
            raise ConnectionError("Too many requests")
        answered.extend(texts * (reply == "ok"))
        return [TRUTH[text] if reply == "ok" else reply for text in texts]

    options = {"ask": flaky, "rows": 30, "word_model": "none", "out": tmp_path}
    with pytest.raises(UnshortcutError, match="21 answers are kept"):
        unshortcut.review(unsure_of_screens, list(TRUTH), **options)
    replies = repeat("ok")
    unshortcut.review(unsure_of_screens, list(TRUTH), **options)
    assert len(answered) == 30 and set(examples_of(tmp_path / "answers.csv").texts) == set(answered)


def test_an_answer_that_is_never_a_class_is_refused_and_nothing_is_written(tmp_path, leaning):
    with pytest.raises(InputError, match="answers 'maybe'"):
        unshortcut.review(leaning, list(TRUTH), ask=lambda texts: ["maybe"] * len(texts), out=tmp_path / "review")
    assert not (tmp_path / "review").exists()


@pytest.mark.parametrize("saved_again", [False, True])
def test_guarded_cells_read_back_as_they_were_also_from_a_spreadsheet(tmp_path, saved_again):
    texts = [
        f"{start} café {text}" for start in ("@support", "=1+1", "'@quoted", "'tis", "-") for text in list(TRUTH)[:4]
    ]

    def signs(asked):
        return ["+-"[len(text) % 2] for text in asked]

    unshortcut.review(signs, texts, ask=signs, rows=20, word_model="none", out=tmp_path)
    path = tmp_path / "answers.csv"
    assert not re.search(r"(?m)(^|,)[=+@-]", path.read_text())
    if saved_again:
        pandas.read_csv(path).to_csv(path, sep=";", encoding="cp1252", index=False)
    answers = read_answers(path, None, ["+", "-"], SingleLabel(), RunSettings())
    assert sorted(answers.examples.texts) == sorted(texts) and answers.is_random.sum() == 10
    assert [answers.examples.label_of(row) for row in range(20)] == signs(answers.examples.texts)

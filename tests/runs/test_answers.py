"""`review --ask`, and training on answers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import unshortcut
from tests.helpers import examples_of, reviews, write_csv
from unshortcut import InputError
from unshortcut.runs.inputs import read_inputs
from unshortcut.settings import RunSettings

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
        status = command("review", leaning, table, "--ask", f"{example}:ask", "--out", tmp_path / "review")[0]
        server.shutdown()
    answers = examples_of(path := tmp_path / "review" / "answers.csv")
    assert status == 0 and [answers.label_of(at) for at in range(200)] == [TRUTH[text] for text in answers.texts]
    verdict = unshortcut.repair(leaning, table, answers=path, out=tmp_path / "run", lr=3e-3).record["verdict"]
    assert verdict["set"] == "answers" and verdict["outcome"] == "better" and "dev accuracy" not in verdict["sentence"]


def test_no_answer_both_trains_and_measures():
    inputs = read_inputs([*reviews(100), *TRAFFIC[:40]], None, None, RunSettings(), TRAFFIC[:40])
    measured, trained = set(inputs.sets["answers"].examples.texts), inputs.train.texts
    assert len(measured) == pytest.approx(20, abs=1) and measured.isdisjoint(trained)
    assert {trained.count(row["text"]) for row in TRAFFIC[:40] if row["text"] not in measured} == {3}


def test_answers_in_other_words_are_mapped(tmp_path, leaning):
    answers = [row | {"label": {"positive": "up", "negative": "down"}[row["label"]]} for row in TRAFFIC[:200]]
    label_map = {"up": "positive", "down": "negative"}
    run = unshortcut.repair(leaning, list(TRUTH), answers=answers, label_map=label_map, out=tmp_path, lr=3e-3)
    assert run.record["verdict"]["outcome"] == "better"


def test_an_answer_that_is_no_class_is_refused_and_nothing_is_written(tmp_path, leaning):
    with pytest.raises(InputError, match="answers 'maybe'"):
        unshortcut.review(leaning, list(TRUTH), ask=lambda texts: ["maybe"] * len(texts), out=tmp_path / "review")
    assert not (tmp_path / "review").exists()

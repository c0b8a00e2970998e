"""Pushing a run, with the real client, to a stand-in for the Hub on the loopback address."""

import base64
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

import unshortcut


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith("/api/models/team/model") and self.headers.get("Authorization") == "Bearer writer":
            return self.answer({"id": "team/model", "private": self.server.is_private})
        if "/tree/" not in self.path:  # after a refusal, the client asks whether the repository exists
            return self.answer({"error": "Repository not found"}, 404)
        return self.answer([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in self.server.files])

    def do_POST(self):
        body, address = self.rfile.read(int(self.headers["Content-Length"])), self.server.address
        if self.headers.get("Authorization") != "Bearer writer":
            return self.answer({"error": "Invalid token"}, 401)
        if self.path.endswith("/create"):
            self.server.created = json.loads(body)
            return self.answer({"url": f"{address}/team/model"})
        if "/preupload/" in self.path:
            files = json.loads(body)["files"]
            return self.answer({"files": [each | {"uploadMode": "regular", "shouldIgnore": False} for each in files]})
        if "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            self.server.files |= {each["path"]: base64.b64decode(each["content"]) for each in files}
            return self.answer({"commitUrl": f"{address}/team/model/commit/{'0' * 40}", "commitOid": "0" * 40})
        return self.answer({})

    def answer(self, content, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := json.dumps(content).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.is_private = True
        server.files, server.address = {}, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_TOKEN", "writer")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_the_checkpoint_and_its_card_go_to_a_private_repository(hub, run, command):
    assert run.push_to_hub("team/model") == f"{hub.address}/team/model"
    assert hub.files == {path.name: path.read_bytes() for path in (run.path / "model").iterdir()}
    assert hub.created.get("private") is True or hub.created.get("visibility") == "private"
    assert b"## Scores" in hub.files["README.md"] and str(run.path.parents[1]).encode() not in hub.files["README.md"]
    code, _, message = command("push", run.path, "team/model")
    assert code == 2 and "--overwrite" in message
    assert command("push", run.path, "team/model", "--overwrite")[0] == 0


def test_a_refusal_says_how_to_log_in(hub, run, command, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "reader")
    assert "hf auth login" in command("push", run.path, "team/model")[2]
    assert not hub.files


def test_a_repository_that_is_already_public_is_refused_unless_that_is_asked_for(hub, run, command):
    hub.is_private = False
    status, _, message = command("push", run.path, "team/model", "--overwrite")
    assert status == 2 and "is public" in message and "--public" in message and not hub.files
    assert command("push", run.path, "team/model", "--public")[0] == 0 and hub.files


def test_a_private_repository_and_an_old_adapter_are_not_passed_over(hub, run, command):
    status, _, message = command("push", run.path, "team/model", "--public")
    assert status == 2 and "is private" in message and not hub.files
    hub.files["adapter_config.json"] = b"{}"
    status, _, message = command("push", run.path, "team/model", "--overwrite")
    assert status == 2 and "adapter_config.json" in message and list(hub.files) == ["adapter_config.json"]


def test_only_the_files_that_the_run_wrote_are_uploaded(hub, run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    for name in ("customers.csv", "report.html", "vocab.txt"):
        (folder / "model" / name).write_text("private")
    unshortcut.Run(folder).push_to_hub("team/model")
    assert set(hub.files) == {path.name for path in (run.path / "model").iterdir()}


def test_nothing_uploaded_names_a_local_folder(hub, run, table, quick, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run.path, "secret-client/old")
    Path("secret-client/mine.py").write_text("from unshortcut.extend import Objective as Mine")
    paths = {
        "model": "secret-client/old",
        "baseline": tmp_path / "secret-client/old",
        "method": "secret-client/mine.py:Mine",
    }
    new = unshortcut.train(table, out="new", **quick | paths)
    repaired = unshortcut.repair("secret-client/old", table, out="repaired", avoid="phone", epochs=1)
    shutil.rmtree("secret-client")
    for pushed in (new, repaired):
        pushed.push_to_hub("team/model", overwrite=True)
        assert b"secret-client" not in b"".join(hub.files.values()) + (pushed.path / "model" / "README.md").read_bytes()

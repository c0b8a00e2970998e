"""Pushing a run, with the real client, to a stand-in for the Hub on the loopback address."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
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

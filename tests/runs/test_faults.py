import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock

import unshortcut
from tests.helpers import as_flags, reviews, same_weights
from unshortcut import InputError, UnshortcutError
from unshortcut.training.loop import Loop

needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and POSIX signals")


@pytest.fixture(scope="module")
def child(table, ci_snlu):
    """Trains in real processes. Gives their exit statuses, and what the first one said."""
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("victim.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as parent:

        def train(out, point=None, number=signal.SIGKILL, processes=1, seconds=0):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                port = probe.getsockname()[1]
            flags = as_flags(ci_snlu | {"out": out, "device": "cpu", "checkpoint_seconds": seconds})
            job = {"arguments": ["train", str(table), "--no-cache", *flags], "log": str(out), "port": port}
            print(
                json.dumps(job | {"point": point, "signal": number, "processes": processes}),
                file=parent.stdin,
                flush=True,
            )
            return json.loads(parent.stdout.readline()), Path(f"{out}.0").read_text()

        yield train


@pytest.fixture(scope="module")
def unbroken(child, tmp_path_factory):
    """The folder of a run that nothing disturbed, by its number of processes."""
    folder = tmp_path_factory.mktemp("unbroken")
    for processes in (1, 2):
        statuses, said = child(folder / str(processes), processes=processes, seconds=300)
        assert statuses == [0] * processes, said
    return lambda processes=1: folder / str(processes)


@needs_fork
@pytest.mark.parametrize(
    ("point", "processes", "resumed"),
    [
        ("shallow", 1, "shallow model: resuming after step 2 of 6"),
        ("epoch", 1, "Training: resuming after step 8 of 12"),
        ("retrospection", 1, "Training: resuming after step 6 of 12"),
        ("save", 1, "Training: resuming after step 3 of 12"),
        ("finish", 1, "Training: resuming after step 12 of 12"),
        ("shallow", 2, "shallow model: resuming after step 2 of 6"),
        ("epoch", 2, "Training: resuming after step 8 of 12"),
        ("retrospection", 2, "Training: resuming after step 6 of 12"),
    ],
)
def test_a_killed_run_resumes_to_the_same_bits(tmp_path, child, unbroken, point, processes, resumed):
    out = tmp_path / "run"
    assert child(out, point, processes=processes)[0][-1] == -signal.SIGKILL
    assert not (out / "run.json").exists()
    statuses, said = child(out, processes=processes)
    assert statuses == [0] * processes and resumed in said
    assert same_weights(out, unbroken(processes)) and not (out / "resume").exists()
    assert unshortcut.Run(out).record["epochs"] == unshortcut.Run(unbroken(processes)).record["epochs"]
    assert (out / "counter_pairs.csv").read_text() == (unbroken(processes) / "counter_pairs.csv").read_text()


@needs_fork
@pytest.mark.parametrize(("number", "processes"), [(signal.SIGINT, 1), (signal.SIGTERM, 1), (signal.SIGTERM, 2)])
def test_a_signal_saves_and_says_how_to_go_on(tmp_path, child, unbroken, number, processes):
    statuses, said = child(out := tmp_path / "run", "epoch", number, processes, seconds=300)
    assert statuses == [128 + number] * processes and "Run the same command again" in said and "Traceback" not in said
    assert "resuming after step 9 of 12" in child(out, processes=processes)[1]
    assert same_weights(out, unbroken(processes))


@needs_fork
def test_a_signal_does_not_wait_for_dev_to_be_scored(tmp_path, child, unbroken):
    statuses, said = child(out := tmp_path / "run", "dev", signal.SIGTERM, seconds=300)
    assert statuses == [128 + signal.SIGTERM] and "Epoch 1:" not in said
    assert "resuming after step 6 of 12" in child(out)[1] and same_weights(out, unbroken())
    assert unshortcut.Run(out).record["epochs"] == unshortcut.Run(unbroken()).record["epochs"]


@needs_fork
def test_a_full_disk_leaves_the_last_state_whole(tmp_path, child, unbroken):
    statuses, said = child(out := tmp_path / "run", "disk")
    assert statuses == [1] and "No room on the disk" in said and "Traceback" not in said
    assert "resuming after step 8 of 12" in child(out)[1] and same_weights(out, unbroken())


@pytest.fixture
def failing(tmp_path, table, ci_snlu):
    """Trains into tmp_path/run, with a fault after the main model's ninth step."""

    def train(fault, **changes):
        step = Loop._step

        def faulty(self, batch):
            step(self, batch)
            if self.stage.name == "main" and self.optimizer.steps == 9:
                fault(self)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Loop, "_step", faulty)
            unshortcut.train(table, out=tmp_path / "run", checkpoint_seconds=0, **ci_snlu | changes)

    return train


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.unlink()  # the cache may share the file
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda loop: torch.empty(2**60, dtype=torch.uint8), "Out of memory.*`accumulation`"),
        (lambda loop: loop.model.head.weight.data.fill_(torch.nan), "finite number"),
        (lambda loop: loop.epoch_loss.fill_(torch.inf), "finite number"),
    ],
)
def test_a_fault_gives_a_message_and_keeps_the_last_good_state(
    tmp_path, table, ci_snlu, run, failing, capsys, fault, message
):
    with pytest.raises(UnshortcutError, match=message):
        failing(fault)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert same_weights(unshortcut.train(table, out=moved, **ci_snlu), run)
    assert "resuming after step 8 of 12" in capsys.readouterr().err


def interrupt(loop):
    raise KeyboardInterrupt


def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, table, ci_snlu, run, failing, capsys):
    with pytest.raises(KeyboardInterrupt):
        failing(interrupt)
    flip_a_byte(max((tmp_path / "run" / "resume").glob("main.*")))
    assert same_weights(unshortcut.train(table, out=tmp_path / "run", **ci_snlu), run)
    said = capsys.readouterr().err
    assert "is damaged" in said and "resuming after step 7 of 12" in said


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, table, ci_snlu, run, monkeypatch):
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(tmp_path / "cache"))
    unshortcut.train(table, out=tmp_path / "a", **ci_snlu)
    first, second = (tmp_path / "cache").iterdir()
    flip_a_byte(first)
    os.truncate(second, 10)
    again = unshortcut.train(table, out=tmp_path / "b", **ci_snlu)
    assert same_weights(again, run) and sum("is damaged" in warning for warning in again.record["warnings"]) == 2
    monkeypatch.setenv("UNSHORTCUT_CACHE", str(table))
    assert "Can't write to the cache" in " ".join(
        unshortcut.train(table, out=tmp_path / "c", **ci_snlu).record["warnings"]
    )


def test_resuming_with_other_settings_or_data_is_refused(tmp_path, table, ci_snlu, failing):
    with pytest.raises(KeyboardInterrupt):
        failing(interrupt)
    out = tmp_path / "run"
    with pytest.raises(InputError, match=r"`alpha` was 0\.5 and is now 0\.7"):
        unshortcut.train(table, out=out, alpha=0.7, **ci_snlu)
    with pytest.raises(InputError, match="the train data has changed"):
        unshortcut.train(reviews(200, seed=3), out=out, **ci_snlu)
    with pytest.raises(InputError, match="not finished"):
        unshortcut.predict(out, ["text"])
    with FileLock(out / "resume" / "lock"), pytest.raises(InputError, match="Another run is using"):
        unshortcut.train(table, out=out, overwrite=True, **ci_snlu)
    assert unshortcut.train(table, out=out, alpha=0.7, overwrite=True, **ci_snlu).record["settings"]["alpha"] == 0.7

"""Runs the command in real child processes, and has each signal itself at a chosen point.

Reads a job a line, as JSON. Each is forked from this process, so that torch is imported only once.
"""

import json
import os
import resource
import signal
import sys
from pathlib import Path

import accelerate  # noqa: F401
import torch._dynamo  # noqa: F401
import transformers.models.bert.modeling_bert  # noqa: F401

import unshortcut.methods.lookup
import unshortcut.runs.train  # noqa: F401
from unshortcut import files
from unshortcut.cli import main
from unshortcut.methods.ci_snlu import retrospection
from unshortcut.models import predictor
from unshortcut.training import loop, storage


def at_call(owner, name, number, action, when=lambda *_: True):
    original, calls = getattr(owner, name), []

    def wrapped(*arguments, **options):
        result = original(*arguments, **options)
        if when(*arguments):
            calls.append(1)
            if len(calls) == number:
                action(*arguments)
        return result

    setattr(owner, name, wrapped)


def arm(point, number):
    def stop(*_):
        os.kill(os.getpid(), number)

    def tear(_, path, *__):
        os.truncate(path, Path(path).stat().st_size // 2)
        stop()

    if point == "shallow":
        at_call(loop.Loop, "_step", 3, stop)
    elif point == "epoch":
        at_call(loop.Loop, "_step", 9, stop, lambda self, _: self.stage.name == "main")
    elif point == "dev":
        at_call(predictor.ModelPredictor, "predict_proba", 1, stop)
    elif point == "retrospection":
        at_call(retrospection, "_partners", 1, stop)
    elif point == "save":
        at_call(storage, "save_file", 4, tear, lambda _, path, *__: "main" in path.name)
    elif point == "finish":
        at_call(files.shutil, "move", 2, stop)
    elif point == "disk":
        at_call(
            loop.Loop,
            "_step",
            9,
            lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
            lambda self, _: self.stage.name == "main",
        )


def start(job, rank):
    if pid := os.fork():
        return pid
    if job["processes"] > 1:
        place = {
            "RANK": rank,
            "LOCAL_RANK": rank,
            "WORLD_SIZE": 2,
            "LOCAL_WORLD_SIZE": 2,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": job["port"],
        }
        os.environ.update({name: str(value) for name, value in place.items()})
    with Path(f"{job['log']}.{rank}").open("w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.alarm(120)
    if rank == job["processes"] - 1:
        arm(job["point"], job["signal"])
    status = 70
    try:
        main(job["arguments"])
        status = 0
    except SystemExit as end:
        status = end.code
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        sys.stdout.flush()
        os._exit(status)


for line in sys.stdin:
    job = json.loads(line)
    pids = [start(job, rank) for rank in range(job["processes"])]
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]), flush=True)

"""What a program can see of the package: the commands, flags, functions and result keys that the docs name.

A folder named for a commit holds what that release stored. It is never made again. A file that is stored twice is
kept once, and copies.json says where else it goes. To pin a new release, give it runs in `STORED_RUNS`, and run this
module with that release's source on the path: python -m tests.release.surface COMMIT
"""

import contextlib
import inspect
import io
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch

import unshortcut
import unshortcut.extend
from unshortcut.cli import main
from unshortcut.cli.commands import app

HERE = Path(__file__).parent
FIRST_RELEASE = HERE / "e6f0687"  # it has the tables and the encoder that later releases use too
COPIES = HERE / "copies.json"
HARDWARE = {"epochs": 2, "lr": 3e-3, "precision": "fp32", "device": "cpu", "cache": False}
SETTINGS = {"model": "encoder", **HARDWARE}
SHALLOW = {"shallow_rows": 40, "shallow_epochs": 2, "tau": 0.5, "tau_p_share": 0.8}


def train_auto(out):
    return unshortcut.train("train.csv", out=out, avoid=["phone", "@terms.txt"], baseline=True, **SETTINGS)


def repair(out):
    return unshortcut.repair("finished/ci-snlu", "train.csv", out=out, avoid="phone", **HARDWARE)


def train_ci_snlu(out):
    return unshortcut.train("train.csv", out=out, method="ci-snlu", lora=2, **SHALLOW, **SETTINGS)


STORED_RUNS = {"d1cb69b": {"auto-2": train_auto, "repair": repair}, "0545a22": {"ci-snlu-lora": train_ci_snlu}}


def unpack(folder):
    """Everything that any release stored, in one folder."""
    for release in (FIRST_RELEASE.name, *STORED_RUNS):
        if (HERE / release).exists():
            shutil.copytree(HERE / release, folder, dirs_exist_ok=True)
    for copy, original in json.loads(COPIES.read_text()).items():
        target = Path(folder, *Path(copy).parts[1:])
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(HERE / original, target)
    return folder


def delete_copies():
    copies, originals = json.loads(COPIES.read_text()), {}
    for release in (FIRST_RELEASE.name, *STORED_RUNS):
        for path in sorted(filter(Path.is_file, (HERE / release).rglob("*"))):
            original = originals.setdefault(path.read_bytes(), path)
            if original != path:
                copies[path.relative_to(HERE).as_posix()] = original.relative_to(HERE).as_posix()
                path.unlink()
    COPIES.write_text(json.dumps(copies, indent=1) + "\n")


def flags(command):
    return sorted(name for argument in app[command].assemble_argument_collection() for name in argument.names)


def methods():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(["methods"])
    return [line.split()[0] for line in output.getvalue().split("\n\n")[0].splitlines()[1:]]


def signatures():
    """Each public function's parameters, with their kinds and defaults."""
    public = {name: value for name in unshortcut.__all__ if inspect.isfunction(value := getattr(unshortcut, name))}
    public |= {f"Run.{name}": getattr(unshortcut.Run, name) for name in ("evaluate", "predict", "push_to_hub")}
    return {
        name: [
            [part.name, part.kind.name, None if part.default is part.empty else repr(part.default)]
            for part in inspect.signature(function).parameters.values()
        ]
        for name, function in public.items()
    }


def names():
    parts = unshortcut.extend
    found = {"package": unshortcut.__all__, "extend": parts.__all__, "methods": methods()}
    return found | {"sources": list(parts.SOURCES), "objectives": list(parts.OBJECTIVES)}


def keys(value, path=""):
    """The path of every key in a result."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in {f"{path}/{key}", *keys(item, f"{path}/{key}")}}
    return {found for item in value for found in keys(item, f"{path}[]")} if isinstance(value, list) else set()


def results():
    """The keys of what each function returns. Needs a copy of the first release's folder as the working directory."""
    more = {"challenge": "against.csv", "baseline": True, "keep_bias_model": True, "calibrate": True, "slice": "site"}
    run = unshortcut.train("train.csv", out="new", method="ci-snlu", **more, **SHALLOW, **SETTINGS)

    def keyed_on_phone(texts):
        return [{"negative": 0.9, "positive": 0.1} if "phone" in text else "positive" for text in texts]

    found = {
        "train": run.record,
        "auto": train_auto("new-auto").record,
        "repair": repair("new-repair").record,
        "inspect": unshortcut.inspect([{"text": "a", "label": "b"}, {"text": "c", "label": ""}]),
        "audit": unshortcut.audit("train.csv", model=run),
        "probe": unshortcut.probe(keyed_on_phone, "train.csv"),
        "evaluate": unshortcut.evaluate(run, "against.csv", slice="site", baseline="finished/auto"),
        "predict": unshortcut.predict(run, "against.csv"),
        "treat": unshortcut.treat("train.csv", avoid="phone").to_pandas().to_dict("records"),
    }
    return {name: sorted(keys(json.loads(json.dumps(result)))) for name, result in found.items()}


def stopped(make_run, out, steps):
    backward, calls = torch.Tensor.backward, iter(range(1, 1000))

    def stopping(loss):
        backward(loss)
        if next(calls) == steps:
            signal.raise_signal(signal.SIGTERM)

    with mock.patch.object(torch.Tensor, "backward", stopping), contextlib.suppress(KeyboardInterrupt):
        make_run(out)


def store(folder):
    docs = Path(unshortcut.__file__).parents[2] / "docs"
    code = re.findall(r"`([^`\n]+)`", "\n".join(page.read_text() for page in docs.glob("*.md")))
    documented = set(re.findall(r"[\w.]+", " ".join(code)))
    os.chdir(unpack(tempfile.mkdtemp()))
    for name, make_run in STORED_RUNS[folder.name].items():
        make_run(f"finished/{name}")
        stopped(make_run, f"unfinished/{name}", 10)
        for state in ("finished", "unfinished"):
            shutil.copytree(f"{state}/{name}", folder / state / name)
    commands = [command for command in app if not command.startswith("-")]
    surface = {"flags": {command: flags(command) for command in commands}, "names": names(), "signatures": signatures()}
    surface["results"] = {
        name: [path for path in paths if set(re.findall(r"[\w.]+", path)) <= documented | {"dev"}]
        for name, paths in results().items()
    }
    surface["defaults"] = unshortcut.train("train.csv", out="new-defaults", model="encoder").record["settings"]
    (folder / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")
    delete_copies()


if __name__ == "__main__":
    store(HERE / sys.argv[1])

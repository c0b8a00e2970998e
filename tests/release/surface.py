"""What a program can see of the package, through its public names and its parser.

Run with the released package on the path, this made `stored/`. That folder is never made again.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import os
import shutil
import signal
from pathlib import Path
from unittest import mock

import torch

import unshortcut
import unshortcut.extend
from tests.release import extensions
from unshortcut.cli import main
from unshortcut.cli.commands import app

STORED = Path(__file__).parent / "stored"
COMMANDS = ("inspect", "audit", "train", "evaluate", "predict", "demo", "methods", "compare", "reproduce")

# Paths are relative to a copy of `stored/`.
SETTINGS = {"model": "encoder", "epochs": 2, "lr": 3e-3, "precision": "fp32", "device": "cpu", "cache": False}
SHALLOW = {"shallow_rows": 40, "shallow_epochs": 2, "tau": 0.5, "tau_p_share": 0.8}
UNFINISHED = {
    "ci-snlu": {"method": "ci-snlu", **SHALLOW},
    "auto": {"method": "auto", "avoid": ["length", "@terms.txt"]},
    "own": {"method": extensions.METHODS["helper model"]},
}
STUDY = {
    "methods": ["auto", "ci-snlu", "known-poe", *map(extensions.METHODS.get, ("documented", "no source", "array"))],
    "avoid": "phone",
    "seeds": 1,
    "challenge": "against.csv",
    **SHALLOW,
}


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        main(list(arguments))
    return output.getvalue()


def flags(command):
    """Each flag or argument that the parser takes, with its type."""
    arguments = app[command].assemble_argument_collection()
    return sorted(f"{name}: {argument.hint}" for argument in arguments for name in argument.names)


def methods():
    return [line.split()[0] for line in printed("methods").split("\n\n")[0].splitlines()[1:]]


def signatures():
    """Each public callable's parameters, with their kinds and defaults."""
    public = {name: getattr(unshortcut, name) for name in unshortcut.__all__ if not name.endswith("Error")}
    public |= {f"Run.{name}": getattr(unshortcut.Run, name) for name in ("evaluate", "predict")}
    public |= {name: getattr(unshortcut.extend, name) for name in ("Given", "Debiased")}
    found = {
        name: [
            [part.name, part.kind.name, None if part.default is part.empty else repr(part.default)]
            for part in inspect.signature(value).parameters.values()
            if not part.name.startswith("_")
        ]
        for name, value in public.items()
    }
    for name in ("Bias", "Method", "Step"):
        found[name] = [[field.name] for field in dataclasses.fields(getattr(unshortcut.extend, name))]
    return found


def names():
    parts = unshortcut.extend
    return {
        "package": unshortcut.__all__,
        "extend": parts.__all__,
        "sources": list(parts.SOURCES),
        "objectives": list(parts.OBJECTIVES),
        "methods": methods(),
    }


def keys(value, path=""):
    """The path and JSON type of every value in a result."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in keys(item, f"{path}/{key}")}
    if isinstance(value, list):
        return {found for item in value for found in keys(item, f"{path}[]")} | {f"{path}: list"}
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def results():
    """The keys of what each function returns. Needs a copy of `stored/` as the working directory."""
    more = {"challenge": "against.csv", "baseline": True, "keep_bias_model": True, "calibrate": True, "slice": "site"}
    run = unshortcut.train("train.csv", out="new", **UNFINISHED["ci-snlu"], **more, **SETTINGS)
    found = {
        "train": run.record,
        "auto": unshortcut.train("train.csv", out="new-auto", avoid="phone", **SETTINGS).record,
        "inspect": unshortcut.inspect([{"text": "a", "label": "b"}, {"text": "c", "label": ""}]),
        "audit": unshortcut.audit("train.csv", model=run),
        "evaluate": unshortcut.evaluate(run, "against.csv", slice="site"),
        "predict": unshortcut.predict(run, "against.csv"),
        "compare": unshortcut.compare(
            "train.csv", out="new-study", task="planted", methods="auto", seeds=1, **SETTINGS
        ),
    }
    return {name: sorted(keys(json.loads(json.dumps(result)))) for name, result in found.items()}


def losses(method, out):
    run = unshortcut.train("train.csv", out=out, method=method, **SHALLOW, **SETTINGS)
    return {"name": run.record["settings"]["method"], "losses": [epoch["loss"] for epoch in run.record["epochs"]]}


def store():
    from tests.helpers import build_encoder, reviews, write_csv

    STORED.mkdir()
    os.chdir(STORED)
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1, "max_position_embeddings": 66}
    Path(build_encoder(STORED, "bert", **sizes)).rename("encoder")
    for name, rows in (("train", reviews(120)), ("against", reviews(30, 0.0, 1))):
        rows = [
            row | {"text": row["text"] + "!" * (row["label"] == "positive" and at % 3 > 0)}
            for at, row in enumerate(rows)
        ]
        write_csv(Path(f"{name}.csv"), [row | {"site": "ab"[at % 2]} for at, row in enumerate(rows)])
    Path("terms.txt").write_text("phone\nlaptop\n")
    Path("settings.toml").write_text(
        'Batch-Size = 16\nmax_rows = 100\nmethod = "plain"\nout = "configured"\nwith-bias = false\n'
    )
    backward = torch.Tensor.backward
    for name, settings in UNFINISHED.items():
        whole = unshortcut.train("train.csv", out=f"finished/{name}", **settings, **SETTINGS)
        helper_steps = {"ci-snlu": 4, "auto": 0, "own": 8}[name]
        calls = iter(range(1, 100))

        def stopping(loss, calls=calls, last=helper_steps + 6):
            backward(loss)
            if next(calls) == last:
                signal.raise_signal(signal.SIGTERM)

        with mock.patch.object(torch.Tensor, "backward", stopping), contextlib.suppress(KeyboardInterrupt):
            unshortcut.train("train.csv", out=f"unfinished/{name}", **settings, **SETTINGS)
        assert whole.record["format"] == 1
    unshortcut.compare("train.csv", out="study", **STUDY, **SETTINGS)
    unshortcut.audit("train.csv", out="audit")
    surface = {"flags": {command: flags(command) for command in COMMANDS}, "names": names(), "signatures": signatures()}
    surface["results"] = results()
    surface["extensions"] = {name: losses(method, f"new-{name}") for name, method in extensions.METHODS.items()}
    surface["defaults"] = unshortcut.train("train.csv", out="new-defaults", model="encoder").record["settings"]
    for folder in STORED.glob("new*"):
        shutil.rmtree(folder)
    Path("surface.json").write_text(json.dumps(surface, indent=1) + "\n")


if __name__ == "__main__":
    store()

"""Messages go through `logging`. They name Python arguments to Python callers, and flags on the command line."""

import logging
import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import unshortcut
from tests.release.surface import flags
from unshortcut.cli.commands import app
from unshortcut.cli.flags import as_flags

ROWS = [{"text": "a", "label": 1}, {"text": "b", "label": ""}]


def test_messages_are_log_records_and_obey_the_loggers_level(caplog, capsys):
    unshortcut.inspect(ROWS)
    assert [(record.name, record.levelname) for record in caplog.records] == [
        ("unshortcut", "INFO"),
        ("unshortcut", "WARNING"),
    ]
    assert capsys.readouterr().err.count("1 row skipped") == 1
    with caplog.at_level(logging.ERROR, "unshortcut"):
        unshortcut.inspect(ROWS)
    assert capsys.readouterr() == ("", "")


def test_one_error_names_an_argument_or_a_flag(command, run, table):
    assert command("train", table, "--out", run.path)[2].endswith("Choose another --out, or give --overwrite.\n")
    with pytest.raises(unshortcut.InputError, match="Choose another `out`, or give `overwrite=True`"):
        unshortcut.train(table, out=run.path)


def test_arguments_become_flags():
    message = "`max_rows`, `precision='fp32'`, `tau=0.5`, `label_map={'a b': 'c'}`; use `predict`, not `x=y`"
    assert as_flags(message) == "--max-rows, --precision fp32, --tau 0.5, --label-map 'a b=c'; use `predict`, not `x=y`"


@given(st.lists(st.text(st.sampled_from("a `'\"\\$;"), min_size=1), min_size=1, max_size=3))
def test_a_suggested_value_reaches_the_shell_as_text(cues):
    assert shlex.split(as_flags(f"`avoid={cues}`")) == [word for cue in cues for word in ("--avoid", cue)]


def test_every_argument_that_a_message_names_is_a_flag():
    known = {flag.partition(":")[0] for command in app if not command.startswith("-") for flag in flags(command)}
    source = "\n".join(path.read_text() for path in Path(unshortcut.__file__).parent.rglob("*.py"))
    strings = re.findall(r'"([^"\n]*)"', re.sub(r'""".*?"""|#.*?\n', "", source, flags=re.DOTALL))
    named = {as_flags(f"`{name}`") for text in strings for name in re.findall(r"`([a-z_]+)[`=]", text)}
    assert len(named) > 30 and {name for name in named if name.startswith("--")} <= known

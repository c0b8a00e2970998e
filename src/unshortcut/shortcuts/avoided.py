"""The shortcuts that the user names with --avoid, and each row's label as far as they tell it."""

import shlex
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from unshortcut.data import names, splits
from unshortcut.data.rows import Rows
from unshortcut.data.terms import read_terms
from unshortcut.errors import InputError, listed, shown, suggestion
from unshortcut.scoring.calibration import fit_calibration
from unshortcut.settings import Reading, flag
from unshortcut.shortcuts import linear, views
from unshortcut.shortcuts.views import View

RESERVED = ("overlap", "length", "style")


def spelled(phrase: str) -> str:
    """A word or phrase as --avoid must be given it, so that it is not taken for something else."""
    return f"word:{phrase}" if phrase in RESERVED or not phrase[0].isalnum() else phrase


def avoiding_command(
    table: str, reading: Reading, shortcuts: Sequence[dict[str, Any]], already: Sequence[str] = ()
) -> str | None:
    """The command that avoids the cues that are at least a fifth as telling as the best."""
    if not shortcuts:
        return None
    strong = [cue["avoid"] for cue in shortcuts if cue["bits"] >= shortcuts[0]["bits"] / 5]
    words = ["unshortcut", "train", table]
    for option in fields(Reading):
        if (value := getattr(reading, option.name)) and option.name != "quiet":
            words += [flag(option.name)] if value is True else [flag(option.name), value]
    for cue in [*already, *list(dict.fromkeys(strong))[:5]]:
        words += ["--avoid", cue]
    return shlex.join([*words, "--baseline", "--out", "run/"])


def term_fingerprints(cues: Sequence[str]) -> dict[str, str]:
    files = (cue for cue in cues if cue.startswith("@") and len(cue) > 1)
    return {cue: xxhash.xxh3_128_hexdigest(repr(read_terms(cue)).encode()) for cue in files}


def avoided_probabilities(rows: Rows, cues: Sequence[str]) -> NDArray[np.float64]:
    """Out of fold and calibrated; never quite 0 or 1."""
    logits = avoided_logits(rows, cues)
    scale, intercepts = fit_calibration(logits, rows.labels)
    floored = np.maximum(softmax(scale * logits + intercepts, axis=1), 1e-6)
    return np.asarray(floored / floored.sum(1, keepdims=True))


def avoided_logits(rows: Rows, cues: Sequence[str]) -> NDArray[np.float64]:
    """Out of fold, from one linear model of all the cues."""
    matrix = sparse.hstack([view_of(rows, cue).matrix for cue in cues], format="csr")
    return linear.out_of_fold(matrix, rows.labels, len(rows.classes), splits.folds(rows, 5))


def view_of(rows: Rows, cue: str, option: str = "--avoid") -> View:
    kind, _, name = cue.partition(":")
    if cue == "overlap" and rows.pairs is None:
        raise InputError(
            f"{option} overlap needs pairs, and {rows.name} has one text a row. For the word: word:overlap."
        )
    if cue in RESERVED:
        view = {"overlap": views.overlap_view, "length": views.length_view, "style": views.style_view}[cue](rows)
    elif kind == "only" and name:
        keys = list(map(names.key, rows.columns.texts))
        if rows.pairs is None or names.key(name) not in keys:
            raise InputError(
                f"{option} {cue} must name one text of a pair; {rows.name} has {listed(rows.columns.texts)}."
            )
        view = views.text_view(rows, keys.index(names.key(name)))
    elif kind == "column" and name:
        if rows.find_extra(name) is None:
            fix = suggestion(name, rows.others) if rows.others else "It has only its texts and label."
            raise InputError(f"{option} {cue}: {rows.name} has no other column {shown(name)}. {fix}")
        view = views.column_view(rows, name)
    else:
        terms = (
            read_terms(cue)
            if cue.startswith("@") and len(cue) > 1
            else [name if kind == "word" and name.strip() else cue]
        )
        view = views.terms_view(rows, cue, terms)
    if view.matrix.nnz == 0:
        raise InputError(f"{option} {shown(cue)} matches no row of {rows.name}. Check its spelling, or leave it out.")
    return view

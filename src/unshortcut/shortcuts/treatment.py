"""What `auto` does about a table's cues: shuffle some, offset some, and leave the rest to the user."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unshortcut.data.rows import Rows
from unshortcut.errors import listed
from unshortcut.shortcuts import add_ons
from unshortcut.shortcuts.avoided import spelled, view_of
from unshortcut.shortcuts.case import Case
from unshortcut.shortcuts.cues import find_cues

_WORTH_SHUFFLING = 0.04  # the share of the label that add-ons must explain


@dataclass(frozen=True)
class Treatment:
    rows: Rows  # to train on
    offset: NDArray[np.float64] | None  # [rows, classes]: log p(label | cues) - log p(label)
    reasons: list[str]
    shuffled: list[str]
    offset_cues: list[str]
    suspects: list[dict[str, Any]]  # the cues that are left, as the audit describes them


def treat(rows: Rows, avoid: Sequence[str], keep: Sequence[str], seed: int, hidden: Collection[str] = ()) -> Treatment:
    """`hidden` has the styles that the encoder can't see. To offset one would cost accuracy and gain nothing."""
    kept = [view_of(rows, cue) for cue in keep]
    case = Case(rows, [view_of(rows, cue) for cue in avoid], kept, hidden)
    is_open, reason = case.is_relational()
    reasons, shuffled, names = [reason], [], list(avoid)
    if stand_ins := list(map(spelled, case.stand_ins())):
        case.avoided += [view_of(rows, cue) for cue in stand_ins]
        names += stand_ins
        reasons.append(f"It also avoids what takes the place of your cues in other rows: {listed(stand_ins, 6)}.")

    found = add_ons.find_add_ons(case.sample, case.texts, case.candidates(is_open))
    if found and (share := case.explained(add_ons.presence(found, len(case.sample)))) >= _WORTH_SHUFFLING:
        shuffled = [add_on.phrase for add_on in found]
        reasons.append(
            f"It shuffles {listed(shuffled, 6)} among the rows: they explain {share:.0%} of the label, "
            "and go with nothing else in a row."
        )
        case = Case(add_ons.shuffle(rows, found, seed), case.avoided, kept, hidden)

    chosen = [view.read(case.rows) for view in case.avoided]
    if avoid:
        reasons.append(f"It offsets what {listed(avoid, 6)} can {'still ' * bool(shuffled)}tell, as you asked.")
    for own in case.worth_offsetting() if is_open else []:
        chosen.append(own.scale * own.view.read(case.rows)[:, own.features])
        names += own.names
        reasons.append(
            f"It offsets {own.title}: they explain {own.share:.0%} of the label without relating the two texts."
        )
    if case.unseen and "style" not in avoid:
        reasons.append(f"It passes over {listed(case.unseen, 3)}, which this encoder's tokenizer erases.")
    if not chosen and not shuffled:
        reasons.append("No cue is both strong and surely a shortcut, so it trains plainly.")
    left = [cue for cue in find_cues(case.sample, case.survey.views)[0] if case.is_at_stake(cue)]
    suspects = [cue.describe(case.sample) for cue in left if {cue.name, cue.avoid, cue.view.name}.isdisjoint(names)]
    return Treatment(case.rows, case.offset(chosen) if chosen else None, reasons, shuffled, names, suspects)

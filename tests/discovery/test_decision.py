"""The order in which evidence counts."""

import pytest

from unshortcut.discovery.decision import Action, Evidence, Guess, Sign, SignKind, decide

TEMPLATE = Sign(SignKind.SET_APART, "template", 0.7)
INDEPENDENT = Sign(SignKind.INDEPENDENT, "independent", 0.35)
ONE_TEXT = Sign(SignKind.ONE_TEXT_OF_A_PAIR, "one text", 1.0, is_artefact=False)
HELPS, FAILS = ({"cues": ["a"], "evidence": "the answers", "helps": helps} for helps in (True, False))


@pytest.mark.parametrize(
    ("evidence", "action"),
    [
        (Evidence(), Action.LEAVE),
        (Evidence([INDEPENDENT]), Action.LEAVE),
        (Evidence([INDEPENDENT, INDEPENDENT]), Action.ASK),
        (Evidence([TEMPLATE]), Action.ASK),
        (Evidence([TEMPLATE], repairs_artefacts=True), Action.TREAT),
        (Evidence([TEMPLATE], guess=Guess(explained=0.9, cost=0.0)), Action.TREAT),
        (Evidence([TEMPLATE], guess=Guess(explained=0.9, cost=0.3)), Action.ASK),
        (Evidence([TEMPLATE], guess=Guess(explained=0.01, cost=0.0)), Action.ASK),
        (Evidence([ONE_TEXT]), Action.TREAT),
        (Evidence([ONE_TEXT, TEMPLATE], trial=FAILS, guess=Guess(0.9, 0.0), repairs_artefacts=True), Action.LEAVE),
        (Evidence(trial=HELPS), Action.TREAT),
        (Evidence(trial=FAILS, is_named=True), Action.TREAT),
    ],
)
def test_a_name_outranks_a_trial_and_a_trial_outranks_any_rule(evidence, action):
    assert decide(evidence).action is action

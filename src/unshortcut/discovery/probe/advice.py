"""What to do about the cues that a probe found a model to rely on."""

from collections.abc import Collection, Sequence

from unshortcut.discovery.decision import Action, Evidence, Sign, SignKind, decide, worth_mentioning
from unshortcut.records import ProbeTest, Trial


def strongest_tests(tests: Sequence[ProbeTest]) -> list[ProbeTest]:
    """The tests of the few cues that a user should hear about."""
    cues = worth_mentioning([(test["cue"], test["worst_rate"]) for test in tests])
    return sorted((test for test in tests if test["cue"] in cues), key=lambda test: cues.index(test["cue"]))


def cues_to(
    action: Action,
    tests: Sequence[ProbeTest],
    named: Collection[str] = (),
    trials: Sequence[Trial] = (),
    *,
    repairs_artefacts: bool = False,
) -> tuple[str, ...]:
    """The cues of these tests for which that is the decision."""
    cues = []
    for test in tests:
        evidence = Evidence(
            signs=[Sign(SignKind.MODEL_RELIES, test["artefact"], 1.0)] if test["artefact"] else [],
            trial=next((trial for trial in trials if trial["cues"] == [test["cue"]]), None),
            is_named=test["cue"] in named,
            repairs_artefacts=repairs_artefacts,
        )
        if decide(evidence).action is action:
            cues.append(test["cue"])
    return tuple(dict.fromkeys(cues))

"""What to do next about some cues, in words: trials that were made, and questions where none could be."""

from collections.abc import Sequence

from unshortcut import log
from unshortcut.errors import listed, quoted
from unshortcut.evaluation.verdict import in_words
from unshortcut.records import AuditResult, ProbeResult, Trial


def trial_sentence(trial: Trial) -> str:
    cues = listed(trial["cues"])
    outcome = "helps" if trial["helps"] else "is not shown to help"
    if "gain" in trial:
        return f"Avoiding {cues} {outcome}: the score on {trial['evidence']} changes by {in_words(trial['gain'])}."
    if "correlations" in trial:
        before, after = trial["correlations"]
        return (
            f"Avoiding {cues} {outcome}: its correlation with what the rest of a text says is {before:.2f} in the "
            f"table, and {after:.2f} in {trial['evidence']}."
        )
    return f"Avoiding {cues} could not be tried: {trial['evidence']} had only one class."


def questions(specs: Sequence[str], how_to_test: str) -> list[str]:
    """`how_to_test` names the arguments that would bring evidence."""
    if not specs:
        return []
    asked = [
        f"Would {quoted(spec)} still tell the label where the model is used? If not, give `avoid={spec!r}`."
        for spec in specs
    ]
    return list(map(log.wording.get(), [*asked, f"Not sure? To measure it, give {how_to_test}."]))


def for_terminal(result: AuditResult | ProbeResult) -> list[str]:
    lines = [*map(trial_sentence, result["trials"]), *result["questions"]]
    lines += ["Next:", f"  {result['next']}"] if result["next"] else []
    return list(map(log.printable, lines))

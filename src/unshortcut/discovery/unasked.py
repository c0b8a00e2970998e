"""The cues of single texts that `auto` treats although nobody named them."""

from collections.abc import Sequence

from scipy import sparse, stats

from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds import Length, Words
from unshortcut.cues.views import presence
from unshortcut.discovery import thresholds
from unshortcut.discovery.assessors import Assessors, stand_ins
from unshortcut.discovery.assessors.independence import INDEPENDENT
from unshortcut.discovery.assessors.meaning import UNSUPPORTED
from unshortcut.discovery.audit import Audit, Shortcut
from unshortcut.discovery.survey import Embed, Survey
from unshortcut.edits.spans import Remove
from unshortcut.edits.treatment import Finding

_MOST_PHRASES = 10


def find_unasked(survey: Survey, embed: Embed | None) -> tuple[list[Cue], list[Finding]]:
    """Those on which the evidence agrees, if they matter, and if the task can be learned without them."""
    cues, findings = _phrases(survey, embed)
    return (cues, findings) if findings else _length(survey)  # a phrase makes its texts longer


def _length(survey: Survey) -> tuple[list[Cue], list[Finding]]:
    """A length can't be taken out, so the words must explain enough beyond it. Style is left: "!" has a meaning."""

    def explained_by(*cues: Cue) -> float:
        matrices = [survey.audit.view(cue).matrix for cue in (*survey.keep, *cues)]
        return survey.explained(sparse.hstack(matrices, format="csr")) if matrices else 0.0

    by_length = explained_by(Length())
    if (explained := by_length - explained_by()) < thresholds.WORTH_ACTING_UNASKED:
        return [], []
    return _if_learnable([Length()], explained, explained_by(Length(), *Words.audited(survey.examples)) - by_length)


def _phrases(survey: Survey, embed: Embed | None) -> tuple[list[Cue], list[Finding]]:
    examples = survey.examples
    least = thresholds.WORTH_ASSESSING * stats.entropy(list(examples.class_counts().values()), base=2)
    phrases = [one for one in survey.audit.shortcuts if one.is_phrase and survey.is_open(one)][:_MOST_PHRASES]
    strong = [one for one in phrases if one.bits >= max(least, phrases[0].bits / 5)]
    if not (agreed := _agreed(strong, survey, embed)):
        return [], []
    explained = survey.explained(presence([one.rows for one in agreed], len(examples)))
    if explained < thresholds.WORTH_ACTING_UNASKED:
        return [], []
    cues, bare = list(dict.fromkeys(one.narrowest_cue for one in agreed)), examples
    for edit in Remove.against(list(dict.fromkeys([*cues, *stand_ins(survey, cues)])), examples):
        bare = edit(bare)
    without = Survey(Audit(bare))
    return _if_learnable(cues, explained, without.explained(without.text_views[0].matrix))


def _if_learnable(cues: list[Cue], explained: float, left: float) -> tuple[list[Cue], list[Finding]]:
    specs = [cue.spec for cue in cues]
    if left < thresholds.LEARNABLE:
        return [], [Finding("only_signal", specs, max(left, 0))]
    return cues, [Finding("unasked", specs, explained), Finding("learnable", explained=left)]


def _agreed(shortcuts: Sequence[Shortcut], survey: Survey, embed: Embed | None) -> list[Shortcut]:
    """A dateline or a signature; or a word that fits into any text, and that words of like meaning do not support."""
    by_form, by_meaning, agreed = Assessors(survey), Assessors(Survey(survey.audit, embed=embed)), []
    for shortcut in shortcuts:
        assessment = by_form.of_shortcut(shortcut)
        if assessment.is_sure or assessment.artefact in ("template", "fixed place"):
            agreed.append(shortcut)
        elif INDEPENDENT in assessment.evidence:
            agreed += [shortcut for item in by_meaning.of_shortcut(shortcut).evidence if item.reason == UNSUPPORTED]
    return agreed

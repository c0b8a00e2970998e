"""Plan to offset the logits by what cues still say about the label once the texts are edited."""

from collections.abc import Iterator, Sequence

from unshortcut.cues import linear
from unshortcut.cues.cue import Cue
from unshortcut.cues.kinds.measures import LENGTH_DIFFERENCE
from unshortcut.data import Examples, splits
from unshortcut.discovery import thresholds
from unshortcut.discovery.planning.choice import Choice
from unshortcut.discovery.planning.part import Part, finding_about
from unshortcut.discovery.planning.plan import RARE_WORD_SCALE, PlannedOffset, single_words
from unshortcut.discovery.survey import Survey
from unshortcut.edits.treatment import Finding
from unshortcut.tasks import task_of


def plan_named_offsets(choice: Choice, given: Examples, edited: Examples) -> Part[PlannedOffset]:
    """An offset needs rows that contradict its cue, so a cue that has none is left out."""
    untreatable = [cue for cue in choice.avoided if _is_never_contradicted(cue, given, edited)]
    steps = [PlannedOffset(cue.spec) for cue in choice.cues if cue not in untreatable]
    findings = finding_about("offset_named", [cue.spec for cue in choice.avoided if cue not in untreatable])
    findings += finding_about("untreatable", [cue.spec for cue in untreatable])
    return Part(steps, findings)


def plan_view_offsets(survey: Survey, views: Sequence[Cue]) -> Part[PlannedOffset]:
    """From each view of one text of a pair, the features that together explain enough."""
    by_view = {cue: list(_offsets_of_view(survey, cue)) for cue in views}
    # If each text predicts the label by itself, as a title and a body do a topic, their words are the task.
    predictive_texts = [cue for cue, offsets in by_view.items() if cue.has_phrase_features and offsets]
    if len(predictive_texts) == len(survey.examples.sides):
        for cue in predictive_texts:
            del by_view[cue]
    steps = [step for offsets in by_view.values() for step, _ in offsets]
    findings = [finding for offsets in by_view.values() for _, finding in offsets]
    return Part(steps, findings, unasked=[step.cue for step in steps])


def _offsets_of_view(survey: Survey, cue: Cue) -> Iterator[tuple[PlannedOffset, Finding]]:
    view = survey.audit.view(cue)
    names = {}  # by the feature's index
    for shortcut in survey.strong:
        if shortcut.cue == cue and shortcut.feature.key != LENGTH_DIFFERENCE:
            names[shortcut.index] = shortcut.feature.name
    by_strong_features = survey.explained(view.matrix[:, list(names)]) if names else 0
    if by_strong_features >= thresholds.WORTH_OFFSETTING:
        yield (
            PlannedOffset(cue.spec, list(names.values())),
            Finding("offset", tuple(names.values()), by_strong_features),
        )
    if cue.has_phrase_features and cue not in survey.keep:
        # A large family of words can predict the label, although each is too rare to stand out.
        by_all_words = survey.explained(RARE_WORD_SCALE * view.matrix[:, single_words(view, survey.kept_words)])
        if by_all_words - by_strong_features >= thresholds.WORTH_OFFSETTING:
            yield PlannedOffset(cue.spec, single_words=True), Finding("offset_rare_words", (cue.spec,), by_all_words)


def _is_never_contradicted(cue: Cue, given: Examples, edited: Examples) -> bool:
    matrix = cue.view(given).transform(edited)
    folds = splits.folds(edited, linear.FOLDS)
    for table in task_of(edited).single_label_tables(edited):
        accuracy = (linear.out_of_fold(matrix, table, folds).argmax(1) == table.labels).mean()
        rarest_share = min(table.class_counts().values()) / len(table)
        # With a rare class, a high accuracy says nothing until the errors are few beside that class.
        if rarest_share and accuracy >= max(thresholds.NEVER_FAILS, 1 - rarest_share / 10):
            return True
    return False

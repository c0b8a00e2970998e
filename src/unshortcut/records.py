"""The types of what is returned to users and stored as JSON. Scores are from 0 to 1."""

from typing import Any, Literal, NotRequired, TypedDict

Notes = dict[str, Any]  # a JSON object


Outcome = Literal["better", "worse", "no clear difference", "cannot tell"]
ProbeOutcome = Literal["relies on a cue", "nothing found", "too few rows", "cannot tell"]


class TableSummary(TypedDict):
    name: str
    rows: int
    columns: dict[str, str | None]  # by role: text, pair, label, group
    labels: dict[str, int]  # rows by class
    skipped: list[dict[str, int | str]]  # the `line` and `reason` of each
    fingerprint: NotRequired[str]  # these two in a run's record
    truncated: NotRequired[int]


class GroupScores(TypedDict):
    rows: int
    accuracy: float | None  # None with no rows
    error_rate: float | None
    false_positive_rate: NotRequired[float | None]  # of the slice's `positive` class, or else the mean over classes
    false_negative_rate: NotRequired[float | None]
    classes: NotRequired[dict[str, "GroupScores"]]


class SliceScores(TypedDict):
    groups: dict[str, GroupScores]
    worst: str
    positive: NotRequired[str | None]  # None unless there are two classes


class Alarms(TypedDict):
    """A detector's errors at one threshold. A rate is None where the table has no row of that kind."""

    threshold: float | None  # on the positive label's probability. None where the model decides by itself
    false_alarms: int
    false_alarm_rate: float | None
    false_alarm_interval: list[float] | None  # 95%, Wilson's
    misses: int
    recall: float | None
    recall_interval: list[float] | None


class Detection(Alarms):
    """As the model decides or, with `at_recall`, at a threshold for that recall.

    Each positive row is then counted at a threshold that was fitted without it.
    """

    positive: str
    positives: int
    negatives: int
    at_recall: float | None
    at_false_alarms: NotRequired[float]  # in place of `at_recall`. The harmless rows are then the ones counted so
    as_it_decides: Alarms
    positives_from: NotRequired[str]  # the set that lent them to a set of harmless rows


class CalibratedRows(TypedDict):
    """Counted on the rows that set the threshold."""

    harmless: int
    positives: int
    false_alarms_before: int
    false_alarms: int
    misses_before: int
    misses: int


class Calibration(TypedDict):
    format: int
    model: str
    table: str
    positive: str
    false_alarms: float | None  # the bound: one of these two
    at_recall: float | None
    confidence: float
    windows: str
    shift: float  # of the positive class's lead over its threshold, in log-odds
    sources: dict[str, CalibratedRows]


class Scores(TypedDict):
    rows: int
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    auroc: float | None  # None for a set with one class, or a model that gives no scores
    classes: dict[str, dict[str, float]]  # each one's precision, recall, f1 and rows
    micro_f1: NotRequired[float]  # where a row can have several labels
    accuracy_summed: NotRequired[float]
    agreement: NotRequired[bool]  # True where the labels are another model's answers, so that no score is an accuracy
    labelled_by: NotRequired[str]  # that model, unless it is the one that was repaired
    detection: NotRequired[Detection]
    slices: NotRequired[dict[str, SliceScores]]


class Evaluation(Scores):
    name: str
    table: str
    truncated: int
    skipped: int
    trained_rows: NotRequired[int]  # of the table, that a model was trained on. They are scored only if they are most
    baseline: NotRequired[Scores]
    verdict: NotRequired["Verdict"]


class Interval(TypedDict):
    """A mean difference with its 95% interval."""

    mean: float
    low: float
    high: float
    seeds: int
    degrees_of_freedom: NotRequired[float]


class Trial(TypedDict):
    """What avoiding some cues did on evidence from outside the training rows."""

    cues: list[str]
    evidence: str
    helps: bool
    gain: NotRequired[Interval]  # in AUROC, where that evidence has labels
    correlations: NotRequired[list[float]]  # or else: of the cue with the rest of the text, in the table and outside


class Verdict(TypedDict, total=False):
    """Without a baseline, only `outcome` (None) and `sentence` are present."""

    outcome: Outcome | None
    sentence: str
    baseline: str
    set: str
    made: bool  # whether that is a stress set
    conditional: bool  # whether it was made from a cue that the user did not name
    metric: str
    score: float
    baseline_score: float
    gain: Interval
    detectable: float  # the smallest difference that the set could show
    threshold_alone: float | None  # the baseline's score with the best thresholds
    auroc_gain: Interval | None
    dev_change: Interval
    only_shift: bool
    scope: str


class SourceScores(TypedDict):
    source: str
    rows: int
    seen: float | None  # AUROC on its rows, of a model that trained on others of them. None with one class
    held_out: float | None  # and of one that trained on the other sources alone


class SourceSummary(TypedDict):
    column: str
    accuracy: float  # of the source alone
    sources: list[SourceScores]


class Reliance(TypedDict):
    agrees: GroupScores  # rows on which the cue points to the right label
    disagrees: GroupScores
    removed: dict[str, float] | None  # for words: the share of predictions `changed`, and the `probability_shift`


class ProbeExample(TypedDict):
    line: int | None  # None for a frame
    before: NotRequired[list[str]]  # the texts, unless they are redacted
    after: NotRequired[list[str]]
    answer_before: str
    answer_after: str
    score_change: NotRequired[str]  # where only the score moved


class Direction(TypedDict):
    """What an edit did to the rows that had one answer."""

    before: str
    after: str | None  # the most common new answer
    rows: int
    flip_rate: float
    moved_rate: float  # the share whose answer flipped, or whose score moved far
    control_flip_rate: float  # the same two, for the controls of these rows
    control_moved_rate: float


class ProbeTest(TypedDict):
    """One edit of one cue."""

    name: str
    cue: str  # as `avoid` takes it
    span: str
    edit: str
    column: str | None
    artefact: str | None  # why the cue is likely not the meaning; None where it likely is
    should_change: bool  # if so, a flip is an answer that stayed although the edit broke the match
    replaces_a_text: bool  # of a pair. A flip is then an answer that stayed
    rows: int
    flip_rate: float
    interval: list[float]  # 95%, Wilson's
    control_flip_rate: float
    directions: list[Direction]
    worst_rate: float  # the highest `moved_rate` that stands out, or else that of all rows. The gate reads this
    p_value: float  # against the control, corrected for the number of tests
    stands_out: bool  # whether it is a finding
    answers_after: dict[str, int]
    examples: list[ProbeExample]


class ProbeResult(TypedDict):
    format: int
    model: str
    table: str
    rows: int
    answers: dict[str, int]
    outcome: ProbeOutcome
    sentence: str
    tests: list[ProbeTest]  # the most worrying first
    not_tested: list[str]
    untested_cues: list[str]  # of those that were named
    trials: list[Trial]
    questions: list[str]  # about the findings that nobody named, and that no evidence could settle
    next: str | None


class ReviewRow(TypedDict):
    line: int
    texts: list[str]
    drawn: str  # "random", or "chosen" for what it teaches
    label: NotRequired[str]  # once it has an answer
    labelled_by: NotRequired[str]  # the model that gave it; empty for a person


class Review(TypedDict):
    format: int
    model: str
    table: str
    classes: list[str]
    rows: list[ReviewRow]
    earlier: int  # the answers of earlier rounds
    cues: list[ProbeTest]  # the strongest test of each that stands out
    asked: str | None  # the model that answered in place of a person
    agreement: float | None  # of the reviewed model with the random ones of those answers


class CounterPair(TypedDict):
    """An answer that the model got wrong, and the training row that it takes it for."""

    line: int
    texts: list[str]
    label: str
    training_line: int
    training_texts: list[str]


class Cause(TypedDict):
    """What a group of confident mistakes shares with training rows of the class that they were given."""

    kind: str  # words, style or topic
    shared: str
    predicted: str
    mistakes: int
    confident_mistakes: int  # of all the answers
    pairs: list[CounterPair]


class TrainingTable(TypedDict):
    """How to read a run's training rows again."""

    table: str
    dev: str | None
    held_out: bool  # whether dev was held out of the table
    exact_split: bool  # whether near-copies counted as different texts in that
    settings: Notes
    fingerprint: str


class RepairRecord(TypedDict):
    model: str
    cues: list[str]
    labels: str  # where they came from
    rows: int  # of dev
    changed: float  # the share of its answers
    before: list[ProbeTest]  # on dev
    after: list[ProbeTest]


class ShortcutRecord(TypedDict):
    kind: str
    cue: str
    span: str  # the pattern that a word is part of, or else the same as `cue`
    label: str
    column: str
    rows: int
    coverage: float
    precision: float
    base_rate: float
    bits: float
    p_value: float
    merged: list[str]
    avoid: str
    artefact: str | None  # why it is likely not the meaning; None where it likely is
    examples: list[dict[str, int | list[str]]]  # the `line` and `texts` of each
    suspicion: float  # from 0, surely the meaning, to 1
    reasons: list[str]  # the evidence, the most suspicious first
    reliance: NotRequired[Reliance]


class ViewScores(TypedDict):
    view: str
    blind: bool  # False for the words of a single text, which are also the task
    accuracy: float
    gain: float
    balanced_accuracy: float


class ShortcutList(TypedDict):
    rows: int
    tried: int
    shortcuts: list[ShortcutRecord]


class AuditResult(ShortcutList):
    format: int
    table: TableSummary
    majority: float
    views: list[ViewScores]
    model: str | None
    caution: str
    lacks: list[str]  # evidence that could not be had
    sources: NotRequired[SourceSummary]
    probe: NotRequired[ProbeResult]
    trials: list[Trial]
    questions: list[str]  # about the cues that no evidence could settle
    next: str | None  # a command, where a trial supports one


class EpochRecord(TypedDict, total=False):
    """A loss may add keys of its own."""

    epoch: int
    loss: float
    dev: Scores
    retrospection: dict[str, float]
    gradients: dict[str, float]
    worst_group: float


class RunRecord(TypedDict):
    format: int
    settings: Notes
    method_version: NotRequired[int]
    fingerprints: NotRequired[dict[str, str]]  # of the tables, the starting models, and the method's files
    plan: NotRequired[Notes]
    classes: list[str]
    columns: dict[str, str | None]
    data: dict[str, TableSummary]
    versions: dict[str, str]
    hardware: dict[str, str | int]
    reused: list[str]
    audit: ShortcutList
    bias: Notes | None
    epochs: list[EpochRecord]
    diagnostics: Notes
    made_rows: NotRequired[dict[str, int]]  # by edit, in the first epoch
    repair: NotRequired[RepairRecord]
    training_table: NotRequired[TrainingTable | None]  # of the run that it began from, for a repair
    causes: NotRequired[list[Cause]]  # of the mistakes on the answers, before it learned from them
    thresholds: NotRequired[dict[str, float]]  # by label
    chosen_epoch: NotRequired[int]
    metrics: dict[str, Scores]
    metrics_with_bias: dict[str, Scores] | None
    baseline_metrics: dict[str, Scores] | None
    verdict: Verdict  # the worst of `verdicts`
    verdicts: NotRequired[list[Verdict]]  # one for each set that is judged, the worst first
    warnings: list[str]
    seconds: float
    files: NotRequired[dict[str, str]]


class Spread(TypedDict):
    mean: float
    spread: float | None  # the standard deviation, with two seeds or more
    by_seed: list[float]


class GroupSummary(TypedDict):
    rows: int
    accuracy: Spread
    auroc: Spread | None


class SetSummary(TypedDict, total=False):
    score: Spread
    accuracy: Spread
    auroc: Spread | None
    difference: Interval  # from plain
    auroc_difference: Interval
    outcome: Outcome  # of the verdict against plain
    reason: str  # for it, where the difference alone does not decide
    only_shift: bool
    paper: float | None  # in percent
    threshold_alone: Spread  # plain's score with the thresholds that suit the set best
    slices: dict[str, dict[str, GroupSummary]]  # by `slice` and group


class PlantedSummary(TypedDict):
    score: Spread
    chance: float
    worst_group: float
    recovery: float | None


class MethodSummary(TypedDict):
    method: str
    seeds: list[int]
    seconds: float
    reused: list[str]
    pairs: float | None
    runs: list[str]
    sets: dict[str, SetSummary]
    planted: NotRequired[PlantedSummary]


NEW_SOURCE = "new source"  # the name of the set that a study holds out


class StudyTable(TypedDict):
    name: str
    title: str
    model: str
    rows: int
    score: Literal["F1", "accuracy"]
    sets: list[str]
    methods: list[MethodSummary]
    missing: int
    x: dict[str, float] | None  # for a sweep: each method's place on the axis


class Study(TypedDict, total=False):
    """Empty when a command only downloads."""

    format: int
    name: str
    tables: list[StudyTable]
    paper: str | None
    audit: ShortcutList | None


class ExportCheck(TypedDict):
    table: str
    rows: int
    changed: int  # answers
    verdict: Verdict | None  # where the rows have labels, and an answer changed
    fault: str | None


class Export(TypedDict):
    format: int
    model: str
    runtime: str
    precision: str  # fp32, int8, or "int8 and fp32" where the sensitive layers were spared
    check: ExportCheck | None

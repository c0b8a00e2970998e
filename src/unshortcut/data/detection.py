"""Decide which columns hold the texts and the label, by their names or their contents. Ask where that is unclear."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import groupby, permutations

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import chats, contents, label_studio, labels, prodigy, split_column, votes
from unshortcut.data import columns as usual
from unshortcut.data.columns import (
    Columns,
    Expected,
    column_key,
    column_named,
    first_present,
    given_column,
    label_columns,
    name_words,
)
from unshortcut.data.table import Record, Table
from unshortcut.errors import InputError, listed, quoted

_PREDICTION_WORDS = {"predicted", "prediction", "predictions", "pred", "preds", "guess", "guessed", "inferred", "yhat"}
_CONFIDENCE_WORDS = {"conf", "confidence", "certainty", "prob", "probs", "proba", "probability", "probabilities"}
_LABEL_WORDS = re.compile(r"(?i)label|class|categor|target|sentiment|intent|topic|^(cats|choices|accept)$")
_BOOKKEEPING = re.compile(
    r"(?i)(^|[\W_])(status|state|split|fold|batch|source|annotator|author|user|version|date|at|by)$"
)
_PAIR_WORDS = re.compile(r"(?i)question|answer|query|passage|prompt|response|claim|evidence|context|premise|hypothesis")


def find_columns(table: Table, config: TableConfig, like: Expected | None = None, *, labelled: bool = True) -> Columns:
    like = like or Expected()
    trained = like.columns
    strict = like.strict
    config = config if strict else _with_present_names(table, config)
    ignored = [given_column(table, name, "ignore") for name in config.ignore]
    ignored.append(split_column.find(table, config))
    free = [column for column in table.columns if column not in ignored]
    sample = table.sample()
    label = _given_label(table, config, like) if labelled else None
    group = given_column(table, config.group, "group") if labelled else None
    if config.text is None and {"chosen", "rejected"} <= set(map(column_key, free)):
        raise InputError(
            f"{table.name} holds preference pairs, which have no class. Give a row and a label for each answer."
        )
    if (
        config.text is None
        and (chat := chats.column(sample)) in (*free, *_fields_of(table, free))
        and not (trained and trained.text in (*free, *table.nested))
    ):
        answer = f"{chat}.{chats.ANSWER}"
        is_answered = label in (None, answer) and contents.repeats(contents.values(sample, answer))
        is_answered &= label == answer or not any(map(_LABEL_WORDS.search, free))
        are_requests = chats.shared_system_prompt(sample, chat) is not None and not contents.values(sample, answer)
        if is_answered or not set(usual.TEXTS) & set(map(column_key, free)):
            config = replace(config, text=f"{chat}.{chats.PROMPT}" if is_answered or are_requests else chat)
            label = answer if is_answered and labelled else label
    text, pair, by_name = _find_texts(
        table, config, like, [column for column in free if column not in label_columns(table, label)], sample
    )
    others = [column for column in free if column not in (text, pair, group, label)]
    if labelled and label is None:
        label = _find_label(table, others, like._replace(multi_label=config.multi_label or like.multi_label), sample)
    unread = [column for column in others if column not in label_columns(table, label)]
    _report_other_texts(table, text, unread, may_be_pair=not (pair or trained or config.text), by_name=by_name)
    chosen = [column for column in (text, pair, label) if column is not None]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"{table.name}: `text`, `pair` and `label` must differ, but are {listed(chosen)}.")
    columns = Columns(text, pair, label, group)
    if trained and len(trained.texts) != len(columns.texts):
        given, fix = ("one text", "`text` and `pair`") if pair is None else ("pairs", "`text` alone")
        raise InputError(f"{table.name} has {given}, but the model reads {listed(trained.texts)}. Give {fix}.")
    return columns


def _present(table: Table, names: str | None) -> list[str]:
    found = (column_named(table, name, "label") for name in (names or "").split(",") if name.strip())
    return [name for name in dict.fromkeys(found) if name is not None]


def _given_label(table: Table, config: TableConfig, like: Expected) -> str | None:
    """NAME,NAME means the first of them that the table has or, for multi-label targets, a 0/1 column for each."""
    first = given_column(table, config.label, "label")
    present = _present(table, config.label)
    if first not in present or len(present) < 2 or not (config.multi_label or _are_indicators(table.sample(), present)):
        return first
    if not (config.multi_label or like.multi_label):
        log.warning(f"{table.name}: reading the label {quoted(first)} alone. For them all, give `multi_label=True`.")
        return first
    return ",".join(str(given_column(table, name, "label")) for name in (config.label or "").split(",") if name.strip())


def _are_indicators(sample: list[Record], columns: list[str]) -> bool:
    """A few stray cells are allowed for here, so that reading can name them."""
    allowed = {*labels.YES_NO, "", "-1"}
    cells = [[labels.key(labels.spelling(row.get(column))) for row in sample] for column in columns]
    strays = [sum(cell not in allowed and votes.share(cell) is None for cell in column_cells) for column_cells in cells]
    return max(strays) <= len(sample) // 20 and not any("," in column for column in columns)


def _with_present_names(table: Table, config: TableConfig) -> TableConfig:
    """The settings, without the column names that this table does not have."""
    text = first_present(table, config.text, "text")
    pair = first_present(table, config.pair, "pair")
    label = first_present(table, config.label, "label")
    label = config.label if label and len(_present(table, config.label)) > 1 else label
    if not text or (config.pair and not pair):
        text = pair = None
    ignore = tuple(name for name in config.ignore if column_named(table, name, "ignore"))
    return replace(config, text=text, pair=pair, label=label, ignore=ignore)


def _find_texts(
    table: Table, config: TableConfig, like: Expected, free: list[str], sample: list[Record]
) -> tuple[str, str | None, bool]:
    """The text columns, and whether their names settled the matter."""
    text = given_column(table, config.text, "text")
    pair = given_column(table, config.pair, "pair")
    if text is not None:
        if like.strict and len(both := _present(table, config.text)) > 1 and text in both:
            fix = f"For pairs, give `text={both[0]!r}` and `pair={both[1]!r}`. For single texts, name one."
            raise InputError(f"{table.name} has both {listed(both)}, and `text` reads one column. {fix}")
        return text, pair, True
    free = [column for column in free if column != pair]
    # In a table with no header, "1" is not the same column as in another.
    if like.columns and (like.columns.pair or not like.columns.text.isdigit()):
        expected_names = [like.columns.texts]
    else:
        expected_names = []
    options = [*([] if pair else [*expected_names, *usual.PAIRS]), *((name,) for name in usual.TEXTS)]
    inner = [name for name in _fields_of(table, free) if contents.is_wordy(_own_texts(sample, name))]
    by_last_part = {column_key(name.rpartition(".")[2]): name for name in reversed(inner)}
    for keys in (dict.fromkeys(map(column_key, [*free, *inner]), ""), by_last_part):
        for option in options:
            if all(column_key(name) in keys for name in option):
                first, *second = (str(column_named(table, keys[column_key(name)] or name, "text")) for name in option)
                return first, second[0] if second else pair, True
    plain = [column for column in free if not _fields_of(table, [column])]
    likely = [c for c in plain if column_key(c) in usual.LIKELY_TEXTS or contents.is_prose(contents.values(sample, c))]
    likely = likely or [name for name in inner if contents.is_prose(contents.values(sample, name))]
    if len(likely) > 1:
        fix = f"Choose with `text` (and `pair`).{_several(like, 'text')}"
        raise InputError(f"{table.name}: the text could be in {listed(likely)}. {fix}")
    likely = likely or [column for column in plain if contents.are_phrases(contents.values(sample, column))]
    if len(likely) != 1:
        fix = f"Name it with `text`.{_several(like, 'text')}"
        raise InputError(f"{table.name}: no text column among {listed(table.columns)}. {fix}")
    return likely[0], pair, False


def _fields_of(table: Table, columns: list[str]) -> list[str]:
    return [name for name in table.nested if name.startswith(tuple(f"{column}." for column in columns))]


def _own_texts(sample: list[Record], column: str) -> list[str]:
    return [value for record in sample if isinstance(value := record.get(column), str)]


def _report_other_texts(table: Table, text: str, others: list[str], *, may_be_pair: bool, by_name: bool) -> None:
    """The first text of a pair often repeats, as a question does for each of its answers, and so looks like a class."""
    sample = table.sample()
    for column in others:
        values = _own_texts(sample, column)
        if not contents.is_wordy(values) or len(set(values)) < 2:
            continue
        in_runs = sum(1 for _ in groupby(values)) == len(set(values))
        both = f"{table.name}: {quoted(column)} and {quoted(text)} both hold text."
        if not may_be_pair:
            log.info(f"{table.name}: the texts in {quoted(column)} are not read.")
        elif not by_name and (in_runs or _PAIR_WORDS.search(column) or _PAIR_WORDS.search(text)):
            raise InputError(f"{both} For pairs, give `text` and `pair`. For single texts, give `text` alone.")
        else:
            log.warning(f"{both} Reading {quoted(text)} alone; for pairs, give `text` and `pair`.")


def _find_label(table: Table, free: list[str], like: Expected, sample: list[Record]) -> str | None:
    """By the model's own label column, then by a usual name, and then by what the `free` columns hold."""
    inner = [name for name in _fields_of(table, free) if not name.startswith("predictions.")]
    plain = [column for column in free if not _fields_of(table, [column]) or _holds_scores(sample, column)]
    expected_names = []
    if like.columns and like.columns.label and not like.columns.label.isdigit():
        expected_names = [like.columns.label]
        indicator_columns = _present(table, like.columns.label)  # the 0/1 columns that the model was trained on
        if len(indicator_columns) > 1:
            return ",".join(indicator_columns)
    asked = _asked_question(table, free, expected_names, sample)
    if asked:
        return asked
    for name in (*expected_names, *usual.LABELS):
        column = column_named(table, name, "label")
        if column in plain or (column in inner and column not in free):
            return column
    return _choose_label(table, _label_candidates(table, plain, inner, sample), like, sample)


def _label_candidates(table: Table, plain: list[str], inner: list[str], sample: list[Record]) -> list[str]:
    """The columns, and the fields inside columns, whose values repeat as labels do."""
    inner = [name for name in inner if name.partition(".")[0] not in plain]

    def repeats(column: str, name: str) -> bool:
        is_excluded = _is_id(name) and not _LABEL_WORDS.search(name)
        return not is_excluded and contents.repeats(contents.values(sample, column))

    candidates = [column for column in plain if column_key(column) in usual.LIKELY_LABELS or repeats(column, column)]
    repeating_fields = [name for name in inner if repeats(name, name.split(".")[-1])]
    candidates += [name for name in repeating_fields if _LABEL_WORDS.search(name.split(".")[-1])]
    if all(map(_BOOKKEEPING.search, candidates)):
        others = [name for name in repeating_fields if not name.endswith((".role", ".from"))]
        candidates = [name for name in others if not _BOOKKEEPING.search(name)] + candidates
    outputs = [name for name in candidates if _is_model_output(name, table.columns)]
    candidates = [name for name in candidates if name not in outputs]
    if outputs and not candidates:
        log.warning(f"{table.name}: by its name, {quoted(outputs[0])} is a model's output. To read it, give `label`.")
    return candidates


def _choose_label(table: Table, candidates: list[str], like: Expected, sample: list[Record]) -> str | None:
    """It refuses to guess between several."""
    indicators = [name for name in candidates if _are_indicators(sample, [name])]
    if len(candidates) > 1:
        candidates = _told_apart(table, candidates, like.classes)
    if len(candidates) > (1 if like.multi_label else 2) and set(candidates) <= set(indicators):
        return ",".join(indicators)
    if len(candidates) > 1:
        fix = f"Choose one column with `label`.{_several(like, 'label')}"
        if len(indicators) > 1:
            fix += f" For a label in each 0/1 column, give `label={','.join(indicators)!r}` and `multi_label=True`."
        raise InputError(f"{table.name}: the label could be {listed(candidates)}. {fix}")
    if candidates and _BOOKKEEPING.search(candidates[0]):
        fix = f"If it is, give `label={candidates[0]!r}`. If not, name the label, or give `ignore={candidates[0]!r}`."
        raise InputError(
            f"{table.name}: only {quoted(candidates[0])} could be the label, and its name says otherwise. {fix}"
        )
    return candidates[0] if candidates else None


def _asked_question(table: Table, free: list[str], trained_on: list[str], sample: list[Record]) -> str | None:
    """In an annotation tool's export, the field with the annotators' answers."""
    if prodigy.ANSWER in free and (column := prodigy.label_column(sample)):
        return column
    questions = [name for name in label_studio.questions(sample) if name in table.nested]
    questions = [name for name in questions if name in trained_on] or questions
    if len(questions) > 1:
        raise InputError(f"{table.name} has answers to the questions {listed(questions)}. Choose one with `label`.")
    return questions[0] if questions else None


def _is_model_output(column: str, columns: Collection[str]) -> bool:
    """A prediction or a confidence, such as `predicted_label`, `model_class`, or `pests_score` beside `pests`."""
    words = name_words(column)
    is_score_of_column = words[-1:] == ["score"] and "".join(words[:-1]) in map(column_key, columns)
    is_from_model = words[:1] == ["model"] and len(words) > 1
    return is_score_of_column or is_from_model or not (_PREDICTION_WORDS | _CONFIDENCE_WORDS).isdisjoint(words)


def _holds_scores(sample: list[Record], column: str) -> bool:
    cells = [cell for record in sample if (cell := record.get(column))]
    return bool(_LABEL_WORDS.search(column)) and all(map(contents.is_scores, cells))


def _told_apart(table: Table, candidates: list[str], classes: Collection[str]) -> list[str]:
    """Drop the candidates that the whole table rules out: constant ones, and the ids of another's names."""
    rows = (record for _, record in table.records() if isinstance(record, dict))
    combinations = {tuple(contents.as_text(record.get(column))[:200] for column in candidates) for record in rows}
    values = {column: {row[index] for row in combinations} for index, column in enumerate(candidates)}
    keys = {column: set(map(column_key, column_values)) - {""} for column, column_values in values.items()}
    fitting = [column for column in candidates if keys[column] and keys[column] <= set(map(column_key, classes))]
    if len(fitting) == 1 and not all(map(contents.is_number, classes)):  # numbers would fit by chance
        return fitting
    ids: set[str] = set()
    for (first, column), (second, other) in permutations(enumerate(candidates), 2):
        if _is_id(column) and not _is_id(other):
            both = {(row[first], row[second]) for row in combinations}
            ids |= {column} if len(both) == len(values[column]) == len(values[other]) else set()
    varied = [column for column in candidates if len(set(map(labels.key, values[column]))) > 1]
    named_as_labels = [column for column in candidates if _LABEL_WORDS.search(column)]
    return [column for column in varied if column not in ids] or named_as_labels


def _several(like: Expected, role: str) -> str:
    if like.strict:
        return ""
    return f" It takes a name for each table: `{role}='NAME,NAME'`."


def _is_id(column: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|idx|index|uid|uuid|qid)\d*$|^(column|unnamed:) \d+$)|[a-z]I[dD]$", column))

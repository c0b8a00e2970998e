"""A column that names each row's split, so that test rows are not trained on, nor training rows scored."""

from collections import Counter
from collections.abc import Callable

from unshortcut import log
from unshortcut.config import TableConfig
from unshortcut.data import labels
from unshortcut.data.columns import column_key, given_column, given_keys
from unshortcut.data.table import SPLIT_NAMES, Cell, Record, Table, choose_split
from unshortcut.errors import InputError, listed, quoted

_NAMING_COLUMNS = ("split", "splits", "splitname", "datasplit", "datasetsplit", "subset", "set", "partition", "usage")
# Yes/no columns: the split of the rows that say yes, and of those that say no.
_FLAG_COLUMNS = {
    **dict.fromkeys(("train", "training", "istrain", "istraining"), ("train", "test")),
    "istest": ("test", "train"),
    **dict.fromkeys(("isval", "isvalidation", "isdev"), ("validation", "train")),
}
_MOST_YES_NO_COLUMNS = 2  # with more, they are the labels of a multi-label table


def find(table: Table, config: TableConfig) -> str | None:
    """The column that `split` names; or else one whose name and values say so, and that has no other role."""
    if config.split and "=" in config.split:
        return given_column(table, config.split.rpartition("=")[0], "split")
    taken = given_keys(config) | {column_key(name) for name in (*config.ignore, config.group) if name}
    for column in (*table.columns, *table.nested):
        if column_key(column) not in taken and _names_splits(table, column):
            return column
    return None


def row_filter(table: Table, config: TableConfig) -> Callable[[Record], bool]:
    """Tells the rows of the split that `config` names, or else of the one that the table was opened for."""
    column = find(table, config)
    if config.split == "all" or not (column or config.split):
        return lambda record: True
    if column is None:
        raise InputError(f"{table.name} has no column of splits. Name one with `split='COLUMN={config.split}'`.")
    flag = None if "=" in (config.split or "") else _FLAG_COLUMNS.get(_last_key(column))

    def split_of(record: Record) -> str:
        value = _value(record.get(column))
        if flag and value in labels.YES_NO:
            return flag[0] if labels.YES_NO[value] else flag[1]
        return value

    sizes = Counter(split_of(record) for _, record in table.records() if isinstance(record, dict))
    chosen = _chosen_split(table, column, sizes, config.split)
    if len(sizes) > 1:
        others = ", ".join(f"{size:,} of {quoted(name)}" for name, size in sizes.items() if name != chosen)
        log.warning(
            f"{table.name}: by {quoted(column)}, only the rows of {quoted(chosen)} are read, and not {others}. "
            "To read others, give `split`."
        )
    return lambda record: split_of(record) == chosen


def _names_splits(table: Table, column: str) -> bool:
    if _last_key(column) in _NAMING_COLUMNS:
        return any(_value(record.get(column)) in SPLIT_NAMES for record in table.sample())
    if _last_key(column) not in _FLAG_COLUMNS:
        return False
    sample = table.sample()
    yes_no_columns = [name for name in (*table.columns, *table.nested) if _is_yes_no(sample, name)]
    return column in yes_no_columns and len(yes_no_columns) <= _MOST_YES_NO_COLUMNS


def _is_yes_no(sample: list[Record], column: str) -> bool:
    values = {_value(record.get(column)) for record in sample} - {""}
    return bool(values) and values <= labels.YES_NO.keys()


def _chosen_split(table: Table, column: str, sizes: Counter[str], asked: str | None) -> str:
    if asked:
        value = _value(asked.rpartition("=")[2])
        if value not in sizes:
            raise InputError(f"`split`: {table.name} has no {quoted(value)} in {quoted(column)}, only {listed(sizes)}.")
        return value
    if len(sizes) == 1:  # the user chose a file of this one split
        return next(iter(sizes))
    fix = "Choose one with `split`, or read every row with `split='all'`."
    return choose_split(table.name, list(sizes), table.splits, fix)


def _last_key(column: str) -> str:
    return column_key(column.rpartition(".")[2])


def _value(cell: Cell) -> str:
    return labels.key(labels.spelling(cell))

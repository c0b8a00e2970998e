"""Tables that are Python objects: DataFrames, Hugging Face data sets and lists."""

from collections.abc import Mapping, Sequence
from typing import Any

from unshortcut.data.table import Malformed, Record, Records, Table, from_records, unique_names


def from_frame(frame: Any, name: str) -> Table:
    columns = unique_names(frame.columns)

    def records() -> Records:
        for start in range(0, len(frame), 4096):
            part = frame.iloc[start : start + 4096].astype(object)
            for number, row in enumerate(part.where(part.notna(), None).to_numpy().tolist(), start + 1):
                yield number, dict(zip(columns, row, strict=True))

    def arrow_types() -> dict[str, Any]:
        import pyarrow as pa

        typed = ((column, frame.iloc[:, at]) for at, column in enumerate(columns))
        return {column: pa.array(values).type for column, values in typed if values.dtype.kind in "biufmM"}

    return Table(name, columns, records, "row", arrow_types=arrow_types)


def from_dataset(dataset: Any, name: str) -> Table:
    dataset = dataset.with_format(None)
    features = dataset.features or {}
    class_names = {column: kind.names for column, kind in features.items() if hasattr(kind, "names")}
    columns = dataset.column_names or list(next(iter(dataset), {}))
    types = {field.name: field.type for field in features.arrow_schema} if features else {}
    return Table(
        name, columns, lambda: enumerate(dataset, 1), "row", class_names=class_names, arrow_types=lambda: types
    )


def from_list(items: Sequence[Any], name: str) -> Table:
    """Each item is a text, a pair of texts or a dict."""

    def record(item: Any) -> Record | Malformed:
        if isinstance(item, Mapping):
            return {str(column): value for column, value in item.items()}
        if not isinstance(item, tuple | list):
            return {"text": item}
        return {"text": item[0], "pair": item[1]} if len(item) == 2 else Malformed("not a text or a pair")

    return from_records(name, lambda: enumerate(map(record, items), 1), "row")

"""What the public functions return: plain dicts and lists that also have `to_pandas()` and show in a notebook."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING

from unshortcut import extras
from unshortcut.evaluation.verdict import worst_first
from unshortcut.records import Notes, Verdict

if TYPE_CHECKING:
    from pandas import DataFrame

_SHOWN = 60  # rows in a notebook
_SCORES = ("rows", "accuracy", "balanced_accuracy", "macro_f1", "micro_f1", "auroc")


class Tabular:
    def _rows(self) -> list[Notes]:
        raise NotImplementedError

    def _caption(self) -> str:
        return ""

    def to_pandas(self) -> "DataFrame":
        """The result's main table, as a DataFrame."""
        return extras.require("pandas", "to_pandas").DataFrame(self._rows())

    def _repr_html_(self) -> str:
        rows = self._rows()
        columns = list(dict.fromkeys(name for row in rows[:_SHOWN] for name in row))
        body = [_html_row("td", map(row.get, columns)) for row in rows[:_SHOWN]]
        notes = [f"{_SHOWN} of {len(rows):,} rows." if len(rows) > _SHOWN else "", self._caption()]
        text = f"<table>{_html_row('th', columns)}{''.join(body)}</table>"
        text += "".join(f"<p>{escape(note)}</p>" for note in notes if note)
        return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>'  # a $ in a text is not mathematics


class Rows(Tabular, list[Notes]):
    """A list of rows."""

    def _rows(self) -> list[Notes]:
        return list(self)


class Inspection(Tabular, Notes):
    """Its table has a row for each label."""

    def _rows(self) -> list[Notes]:
        return [{"label": name, "rows": rows, "share": rows / self["rows"]} for name, rows in self["labels"].items()]

    def _caption(self) -> str:
        return f"{self['rows']:,} rows read, {len(self['skipped']):,} skipped."


class Shortcuts(Tabular, Notes):
    """Its table has a row for each shortcut."""

    def _rows(self) -> list[Notes]:
        names = ("span", "kind", "column", "label", "rows", "coverage", "precision", "base_rate", "artefact", "avoid")
        return [_pick(shortcut, names) for shortcut in self["shortcuts"]]

    def _caption(self) -> str:
        return str(self["caution"]) if self["shortcuts"] else "No shortcut was found."


class ProbeTests(Tabular, Notes):
    """Its table has a row for each test."""

    def _rows(self) -> list[Notes]:
        return [
            _pick(test, ("name", "cue", "edit", "rows", "flip_rate"))
            | dict(zip(("low", "high"), test["interval"], strict=True))
            | _pick(test, ("control_flip_rate", "stands_out", "artefact"))
            for test in self["tests"]
        ]

    def _caption(self) -> str:
        return str(self["sentence"])


class Evaluations(Tabular, list[Notes]):
    """Its table has a row for each set that was scored."""

    def __init__(self, results: Iterable[Mapping[str, object]] = (), mistakes: Iterable[Notes] = ()) -> None:
        super().__init__(map(dict, results))
        self._mistakes = list(mistakes)

    @property
    def verdicts(self) -> list[Verdict]:
        """Of the sets that were compared with a baseline, the worst first."""
        return worst_first(record["verdict"] for record in self if "verdict" in record)

    def worst_rows(self, count: int = 20, name: str | None = None) -> Rows:
        """The rows that the model got wrong, with their texts: the most confident mistakes first.

        `name` limits them to one of the sets.
        """
        rows = (row for row in self._mistakes if name in (None, row["set"]))
        return Rows(sorted(rows, key=lambda row: row["label_probability"])[:count])

    def _rows(self) -> list[Notes]:
        rows = []
        for scores in self:
            row = scores_row(scores["name"], scores, scores.get("baseline"))
            if "verdict" in scores:
                row["verdict"] = scores["verdict"]["outcome"]
            rows.append(row)
        return rows

    def _caption(self) -> str:
        return " ".join(verdict["sentence"] for verdict in self.verdicts)


class StudyTables(Tabular, Notes):
    """Its table has a row for each method on each set, with means over the seeds."""

    def _rows(self) -> list[Notes]:
        rows = []
        for table in self.get("tables", []):
            for method in table["methods"]:
                for name, scores in method["sets"].items():
                    row = {
                        "table": table["name"],
                        "method": method["method"],
                        "set": name,
                        "seeds": len(method["seeds"]),
                    }
                    for key in ("score", "accuracy", "auroc", "difference"):
                        row[key] = (scores.get(key) or {}).get("mean")
                    for end in ("low", "high"):
                        row[f"difference_{end}"] = scores.get("difference", {}).get(end)
                    rows.append(row)
        return rows


def scores_row(name: str, scores: Mapping[str, object], baseline: Mapping[str, object] | None) -> Notes:
    if scores.get("agreement"):
        return {"set": name, "rows": scores["rows"], "agreement": scores["accuracy"]}
    theirs = {f"baseline_{key}": value for key, value in _pick(baseline or {}, _SCORES[1:]).items()}
    return {"set": name} | _pick(scores, _SCORES) | theirs


def _pick(values: Mapping[str, object], names: Iterable[str]) -> Notes:
    return {name: values[name] for name in names if name in values}


def _html_row(tag: str, cells: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(_cell_text(cell))}</{tag}>" for cell in cells) + "</tr>"


def _cell_text(cell: object) -> str:
    if cell is None:
        return ""
    return f"{cell:.3f}" if isinstance(cell, float) else str(cell)

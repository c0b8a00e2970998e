"""A study's figure."""

import io
import warnings
from itertools import cycle, product
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from unshortcut.log import printable
from unshortcut.records import MethodSummary, Study, StudyTable

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8b6bb1")
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


def study_figure(study: Study) -> bytes:
    """As PNG: scores along the swept setting, or else dev against the first challenge set."""
    tables = [table for table in study["tables"] if table["methods"]]
    with rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
        figure = Figure(layout="constrained")
        if study["name"] == "size":
            panels = [_size(axes, tables, name) for axes, name in zip(_row(figure, 2), tables[0]["sets"], strict=True)]
        else:
            draw = _sweep if tables[0]["x"] else _scatter
            styles = {"plain": ("X", "black")}
            panels = [draw(axes, table, styles) for axes, table in zip(_row(figure, len(tables)), tables, strict=True)]
        legend = {label: line for axes in panels for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        figure.legend(legend.values(), legend, loc="outside right upper", frameon=False, ncols=1 + len(legend) // 20)
        figure.set_figwidth(figure.get_figwidth() + 2.2 * (len(legend) // 20))
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def _row(figure: Figure, panels: int) -> list[Axes]:
    figure.set_size_inches(3.6 * panels + 2.4, 3.9)
    return list(figure.subplots(1, panels, squeeze=False)[0])


def _point(row: MethodSummary, name: str) -> tuple[float, float]:
    found = row["sets"][name]["score"]
    return 100 * found["mean"], 100 * (found["spread"] or 0)


def _scatter(axes: Axes, table: StudyTable, styles: dict[str, tuple[str, str]]) -> Axes:
    across = table["sets"][0]
    up = table["sets"][min(1, len(table["sets"]) - 1)]
    looks = list(product("os^DvP", _COLOURS))
    for row in table["methods"]:
        if up in row["sets"]:
            marker, colour = styles.setdefault(row["method"], looks[(len(styles) - 1) % len(looks)])
            (x, wide) = _point(row, across)
            (y, high) = _point(row, up)
            axes.errorbar(x, y, high, wide, color=colour)
            axes.plot(x, y, marker=marker, color=colour, linestyle="", label=printable(row["method"]))
    xlabel, ylabel = (printable(f"{name} {table['score']} (%)") for name in (across, up))
    axes.set(title=printable(table["title"]), xlabel=xlabel, ylabel=ylabel)
    return axes


def _sweep(axes: Axes, table: StudyTable, _: dict[str, tuple[str, str]]) -> Axes:
    rows = {row["method"]: row for row in table["methods"]}
    for name, colour in zip(table["sets"], _COLOURS, strict=False):
        points = [(x, *_point(rows[label], name)) for label, x in (table["x"] or {}).items() if label in rows]
        _line(axes, points, colour, name)
        if "plain" in rows:
            axes.axhline(_point(rows["plain"], name)[0], color=colour, linestyle=":", label=f"plain, {name}")
    axes.set(xlabel=table["title"], ylabel="accuracy (%)")
    return axes


def _size(axes: Axes, tables: list[StudyTable], name: str) -> Axes:
    points: dict[str, list[tuple[float, float, float]]] = {}
    for table in tables:
        for row in table["methods"]:
            if row["runs"]:
                points.setdefault(row["method"], []).append((table["rows"], *_point(row, name)))
    for (method, method_points), colour in zip(points.items(), cycle(_COLOURS), strict=False):
        _line(axes, method_points, colour, method)
    axes.set(xlabel="training rows", ylabel=f"{name} accuracy (%)")
    axes.xaxis.set(major_locator=MaxNLocator(5), major_formatter=EngFormatter(sep=""))  # whole counts would collide
    return axes


def _line(axes: Axes, points: list[tuple[float, float, float]], colour: str, label: str) -> None:
    if points:
        x, y, spread = zip(*points, strict=True)
        axes.errorbar(x, y, spread, marker="o", color=colour, label=label)

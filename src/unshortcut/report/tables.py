"""Small tables of text, for the terminal, Markdown and LaTeX. The first row is the header."""

import re
from collections.abc import Mapping, Sequence

from rich.cells import cell_len

from unshortcut import log
from unshortcut.evaluation.metrics import FEW_ROWS
from unshortcut.records import Alarms, Scores

Cells = list[list[str]]

_MOST_GROUPS = 12  # of a slice in a table; the JSON has them all


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def exact_percent(share: float) -> str:
    """Of a share that the user gave: 0.995 is not 100%."""
    return f"{100 * share:g}%"


def scores_table(metrics: Mapping[str, Scores], most_classes: int = 12) -> Cells:
    """Each set's scores, and under them each class's (the weakest, where there are many)."""
    agreeing = [
        [name, f"{scores['rows']:,}", percent(scores["accuracy"])]
        for name, scores in metrics.items()
        if scores.get("agreement")
    ]
    judges = {scores.get("labelled_by", "the original model") for scores in metrics.values()}
    if len(agreeing) == len(metrics) and len(judges) == 1:
        return [["set", "rows", f"agreement with {judges.pop()}"], *agreeing]
    cells = [["set", "rows", "accuracy", "F1", "AUROC", "precision", "recall"]]
    for name, scores in metrics.items():
        if scores.get("agreement"):
            origin = "model-labelled" if "labelled_by" in scores else "no labels"
            cells.append([f"{name} ({origin}; agreement {scores['accuracy']:.1%})", f"{scores['rows']:,}", *[""] * 5])
            continue
        overall = map(percent, (scores["accuracy"], scores["macro_f1"], scores["auroc"]))
        cells.append([name, f"{scores['rows']:,}", *overall, "", ""])
        if "micro_f1" in scores:
            cells.append(["  micro-averaged", "", "", percent(scores["micro_f1"]), "", "", ""])
        if "accuracy_summed" in scores:
            cells.append(["  by summed probabilities", "", percent(scores["accuracy_summed"]), "", "", "", ""])
        classes = list(scores["classes"].items())
        if len(classes) > most_classes:
            cells.append([f"  the weakest {most_classes} of {len(classes)} classes:", *[""] * 6])
            classes = sorted(classes, key=lambda item: item[1]["f1"])[:most_classes]
        for label, class_scores in classes:
            shares = (
                percent(class_scores["f1"]),
                "",
                percent(class_scores["precision"]),
                percent(class_scores["recall"]),
            )
            cells.append([f"  {label}", f"{class_scores['rows']:,}", "", *shares])
    return cells


def worst_groups(title: str, groups: Mapping[str, tuple[int, float]]) -> tuple[str, list[str]]:
    """From each group's rows and accuracy: the groups to show, and a title that says so if they are not all."""
    if len(groups) <= _MOST_GROUPS:
        return title, list(groups)
    ranked = sorted(groups, key=lambda group: (groups[group][0] < FEW_ROWS, groups[group][1]))
    return f"{title}: the worst {_MOST_GROUPS} of {len(groups)} groups", ranked[:_MOST_GROUPS]


def slices_table(metrics: Mapping[str, Scores], baseline: Mapping[str, Scores] | None = None) -> Cells:
    """Each slicing's groups (the worst, where there are many); with the classes of those that are few."""
    cells = [["slice", "rows", "error rate", *(["baseline's"] if baseline else []), "false pos.", "false neg."]]
    for name, scores in metrics.items():
        for by, sliced in ({} if scores.get("agreement") else scores.get("slices", {})).items():
            filled = {
                key: (group_scores["rows"], group_scores["accuracy"] or 0)
                for key, group_scores in sliced["groups"].items()
                if group_scores["rows"]
            }
            title, groups = worst_groups(f"{name}, {by}", filled)
            positive = sliced.get("positive")
            if positive:
                cells[0][-2:] = f"false pos. ({positive[:20]})", "false neg."
            if len(groups) < len(filled):
                cells.append([title, *[""] * (len(cells[0]) - 1)])
            for group in groups:
                found = [by_set[name]["slices"][by]["groups"][group] for by_set in (metrics, baseline) if by_set]
                worst = " (worst)" if group == sliced["worst"] and by != "difficulty" else ""
                title = f"{name}, {group} rows" if by == "difficulty" else f"{name}, {by}: {group}{worst}"
                kinds = found[0].get("false_positive_rate"), found[0].get("false_negative_rate")
                cells.append(
                    [
                        title,
                        f"{found[0]['rows']:,}",
                        *map(percent, (*(group_scores["error_rate"] for group_scores in found), *kinds)),
                    ]
                )
                if len(groups) * len(scores["classes"]) <= _MOST_GROUPS and not sliced.get("positive"):
                    for label, class_scores in found[0]["classes"].items():
                        rates = (percent(group_scores["classes"][label]["error_rate"]) for group_scores in found)
                        cells.append([f"  {label}", f"{class_scores['rows']:,}", *rates, "", ""])
    return cells


def detection_table(metrics: Mapping[str, Scores], baseline: Mapping[str, Scores | None]) -> Cells:
    """False alarms and misses, before and after: as each model decides, and at any fixed recall."""

    def rate(share: float | None, interval: Sequence[float] | None) -> str:
        if interval:
            return f"{percent(share)} ({percent(interval[0])} to {percent(interval[1])})"
        return "-"

    cells = [["set", "threshold", "false alarms", "rate", "misses", "recall"]]
    for name, ours in metrics.items():
        for title, scores in ((f"{name}, baseline", baseline.get(name)), (name, ours)):
            if not scores or not (found := scores.get("detection")) or scores.get("agreement"):
                continue
            cells[0][4] = f"misses ({found['positive'][:20]})"
            rows: dict[str, Alarms] = {title: found["as_it_decides"]}
            if found["at_recall"] and found["positives"]:
                rows[f"  for {exact_percent(found['at_recall'])} recall"] = found
            if "at_false_alarms" in found and found["negatives"]:
                rows[f"  for {exact_percent(found['at_false_alarms'])} false alarms"] = found
            borrowed = f" in {found['positives_from']}" if "positives_from" in found else ""
            for heading, heading_rows in rows.items():
                threshold = "its own" if heading_rows["threshold"] is None else f"{heading_rows['threshold']:.7g}"
                false_alarms = (
                    f"{heading_rows['false_alarms']:,} of {found['negatives']:,}",
                    rate(heading_rows["false_alarm_rate"], heading_rows["false_alarm_interval"]),
                )
                misses = f"{heading_rows['misses']:,} of {found['positives']:,}{borrowed}"
                cells.append(
                    [
                        heading,
                        threshold,
                        *false_alarms,
                        misses,
                        rate(heading_rows["recall"], heading_rows["recall_interval"]),
                    ]
                )
    return cells


def plain(cells: Cells, text_columns: int = 1) -> str:
    """The first `text_columns` are aligned left, and the rest right."""
    rows = [[log.printable(cell) for cell in row] for row in cells]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(cell: str, column: int) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < text_columns else space + cell

    return "\n".join("  ".join(padded(cell, column) for column, cell in enumerate(row)).rstrip() for row in rows)


def markdown(cells: Cells) -> str:
    header, *rows = ([escape_markdown(cell.strip()) for cell in row] for row in cells)
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*_|~$]|\](?=[(\[:])|(?<=\w):(?=//)", r"\\\g<0>", log.printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(cells: Cells, caption: str) -> str:
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in cells)
    columns = "l" + "r" * (len(cells[0]) - 1)
    rules = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    body = [rf"\begin{{tabular}}{{{columns}}}", *rules, r"\end{tabular}"]
    return "\n".join([r"\begin{table}", r"\centering", *body, rf"\caption{{{escape_latex(caption)}}}", r"\end{table}"])


def escape_latex(text: str) -> str:
    named = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
    special = {mark: f"\\text{name}{{}}" for mark, name in named.items()} | {mark: f"\\{mark}" for mark in "#$%&_{}"}
    special |= {"±": r"$\pm$", "†": r"$^\dagger$", "[": "{[}", "*": "{*}"}
    return "".join(special.get(character, character) for character in log.printable(text))

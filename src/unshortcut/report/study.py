"""A study's results as tables and notes."""

from collections.abc import Callable
from statistics import mean

from unshortcut.log import duration, points, printable
from unshortcut.records import (
    NEW_SOURCE,
    GroupSummary,
    Interval,
    MethodSummary,
    Notes,
    SetSummary,
    Spread,
    Study,
    StudyTable,
)
from unshortcut.report.tables import Cells, percent, plain, worst_groups

_OUTCOMES = {"better": "Better than plain", "worse": "Worse than plain", "cannot tell": "Cannot tell"}
_OUTCOMES["no clear difference"] = "No clear difference"
_FEW_SEEDS = "With fewer than three seeds, a difference holds for these models only, not for the methods."


def for_terminal(study: Study) -> str:
    shown = (table for table in study["tables"] if table["methods"])
    parts = (
        part
        for table in shown
        for part in (
            printable(caption(table)),
            *map(plain, tables_of(table)),
            "\n".join(map(printable, findings(table)[:-1])),
        )
    )
    return "\n\n".join([*filter(None, parts), *map(plain, by_source(study)), "\n".join(notes(study))])


def by_source(study: Study) -> list[Cells]:
    """Where sources were held out in turn: one table, with a row for each and their mean."""
    found = {
        table["title"]: {
            row["method"]: auroc["mean"] for row in table["methods"] if row["runs"] and (auroc := _on_new_source(row))
        }
        for table in study["tables"]
        if table["name"] == "sources"
    }
    if not (methods := list(dict.fromkeys(name for own in found.values() for name in own))):
        return []
    rows = [[source, *(percent(own.get(name)) for name in methods)] for source, own in found.items()]
    if whole := [own for own in found.values() if len(own) == len(methods)]:
        rows.append([f"mean of {len(whole)}", *(percent(mean(own[name] for own in whole)) for name in methods)])
    return [[["AUROC on the held-out source", *methods], *rows]]


def _on_new_source(row: MethodSummary) -> Spread | None:
    return row["sets"][NEW_SOURCE]["auroc"]


def tables_of(table: StudyTable) -> list[Cells]:
    """A table for every two sets, so that each fits a page; then one for each slice."""
    methods = [row for row in table["methods"] if row["sets"]]
    if any("planted" in row for row in methods):
        return [_planted([row for row in methods if "planted" in row]), *_by_slice(methods)]
    found = []
    for start in range(0, len(table["sets"]), 2):
        columns = [column for name in table["sets"][start : start + 2] for column in _set_columns(name, table, methods)]
        if start == 0:
            if any(row["pairs"] is not None for row in methods):
                columns.append(("pairs", lambda row: "" if row["pairs"] is None else f"{row['pairs']:,.0f}"))
            columns.append(("time", _time))
        rows = [[row["method"], *(cell(row) for _, cell in columns)] for row in methods]
        found.append([["method", *(heading for heading, _ in columns)], *(row for row in rows if any(row[1:]))])
    return found + _by_slice(methods)


def _by_slice(methods: list[MethodSummary]) -> list[Cells]:
    found: dict[str, dict[str, dict[str, GroupSummary]]] = {}
    for row in methods:
        for name, scores in row["sets"].items():
            for title, groups in scores.get("slices", {}).items():
                for group, own in groups.items():
                    found.setdefault(f"{name} by {title}", {}).setdefault(group, {})[row["method"]] = own
    return [_groups(title, groups) for title, groups in found.items()]


def _groups(title: str, groups: dict[str, dict[str, GroupSummary]]) -> Cells:
    """From the scores by group and method. Of many groups, those where some method does worst."""
    lowest = {
        group: min((own["rows"], own["accuracy"]["mean"]) for own in by_method.values())
        for group, by_method in groups.items()
    }
    title, shown = worst_groups(title, lowest)
    rows = (
        [group, method, _spread(own["accuracy"]), _spread(own["auroc"])]
        for group in shown
        for method, own in groups[group].items()
    )
    return [[title, "method", "accuracy", "AUROC"], *rows]


def caption(table: StudyTable) -> str:
    seeds = sorted({seed for row in table["methods"] for seed in row["seeds"]})
    seeds_text = f"seed{'s' if len(seeds) > 1 else ''} {', '.join(map(str, seeds))}"
    title = f"Without {table['title']}" if table["name"] == "sources" else table["title"]
    return f"{title}: {table['model']}, {table['rows']:,} training rows, {seeds_text}"


def notes(study: Study) -> list[str]:
    rows = [row for table in study["tables"] for row in table["methods"]]
    found = ["Scores are in percent: mean ± standard deviation over seeds. 'vs plain' has a paired 95% interval."]
    if any(len(row["seeds"]) < 3 for row in rows):
        found.append(_FEW_SEEDS)
    if any(row["reused"] for row in rows):
        found.append("* This time leaves out work that came from the cache or a checkpoint.")
    if any(_only_accuracy_moved(scores) for row in rows for scores in row["sets"].values()):
        found.append("† The score rose but AUROC did not clearly rise: this may be only a shift of threshold.")
    if any("threshold_alone" in scores for row in rows if "planted" not in row for scores in row["sets"].values()):
        found.append("'best threshold' is plain's score when each half of the set takes the other half's best one.")
    if any(scores.get("paper") is not None for row in rows for scores in row["sets"].values()):
        found.append("'paper' is the CI-sNLU paper's figure, for BERT-base on the full data; it was not measured here.")
    if any("planted" in row for row in rows):
        found.append(
            "'score' is the lower class-balanced accuracy of the sets where the cue points against and with the label. "
            "'recovery' is its share of the way from plain to the oracle, where those are 10 points apart or more."
        )
    if missing := sum(table["missing"] for table in study["tables"]):
        found.append(f"{missing} runs are not finished, and are left out. Run the command again when they are.")
    return found + ([study["paper"]] if study["paper"] else [])


def findings(table: StudyTable) -> list[str]:
    """Which methods the first challenge set tells from plain."""
    name = next((name for name in table["sets"] if name != "dev"), "dev")
    groups: dict[str, list[str]] = {}
    compared = [row for row in table["methods"] if row["runs"] and "difference" in row["sets"].get(name, {})]
    for row in sorted(compared, key=lambda row: -row["sets"][name]["difference"]["mean"]):
        scores = row["sets"][name]
        mark = "†" if _only_accuracy_moved(scores) else ""
        why = f"; {scores['reason']}" if scores["outcome"] == "worse" and scores.get("reason") else ""
        groups.setdefault(_OUTCOMES[scores["outcome"]], []).append(
            f"{row['method']} ({points(scores['difference']['mean'])}{mark}{why})"
        )
    if not groups:
        return ["There is no method yet to compare with plain."]
    few = any(len(row["seeds"]) < 3 for row in table["methods"])
    scope = _FEW_SEEDS if few else "The intervals cover both seeds and rows."
    lines = [f"{kind} on '{name}': {', '.join(methods)}." for kind, methods in sorted(groups.items())]
    return [*lines, f"Read each gain beside its cost on dev. {scope}"]


def long_form(study: Notes) -> list[Notes]:
    """A record for each method, set and seed, with shares from 0 to 1."""
    return [
        {"table": table["title"], "method": row["method"], "set": name, "seed": seed}
        | {kind: scores[kind] and scores[kind]["by_seed"][at] for kind in ("score", "accuracy", "auroc")}
        | {"mean": scores["score"]["mean"], "spread": scores["score"]["spread"]}
        | {f"difference_{end}": scores.get("difference", {}).get(end) for end in ("mean", "low", "high")}
        | {"mean_seconds": row["seconds"]}
        for table in study["tables"]
        for row in table["methods"]
        for name, scores in row["sets"].items()
        for at, seed in enumerate(row["seeds"])
    ]


def _set_columns(
    name: str, table: StudyTable, methods: list[MethodSummary]
) -> list[tuple[str, Callable[[MethodSummary], str]]]:
    def of_set(cell: Callable[[SetSummary], str]) -> Callable[[MethodSummary], str]:
        return lambda row: cell(row["sets"][name]) if name in row["sets"] else ""

    columns: list[tuple[str, Callable[[SetSummary], str]]] = [
        (name + (" F1" if table["score"] == "F1" else ""), lambda scores: _spread(scores["score"])),
        ("vs plain", _difference),
        ("best threshold", lambda scores: _spread(scores["threshold_alone"]) if "threshold_alone" in scores else ""),
        *([("accuracy", lambda scores: _spread(scores["accuracy"]))] if table["score"] == "F1" else []),
        ("AUROC", lambda scores: _spread(scores["auroc"])),
        ("paper", lambda scores: "" if scores.get("paper") is None else f"{scores['paper']:.1f}"),
    ]
    return [(heading, of_set(cell)) for heading, cell in columns if any(map(of_set(cell), methods))]


def _planted(methods: list[MethodSummary]) -> Cells:
    sets = ("dev", "against", "vs plain", "AUROC", "with")
    cells = [["method", *sets, "score", "chance", "recovery", "worst group", "time"]]
    for row in methods:
        dev, against, agreeing = (row["sets"][name] for name in ("dev", "against", "with"))
        planted = row["planted"]
        recovery = "-" if planted["recovery"] is None else str(round(100 * planted["recovery"]))
        scores = _spread(dev["score"]), _spread(against["score"]), _difference(against), _spread(against["auroc"])
        own = _spread(planted["score"]), percent(planted["chance"]), recovery, percent(planted["worst_group"])
        cells.append([row["method"], *scores, _spread(agreeing["score"]), *own, _time(row)])
    return cells


def format_interval(interval: Interval) -> str:
    return f"{points(interval['mean'])} [{points(interval['low'])}, {points(interval['high'])}]"


def _difference(scores: SetSummary) -> str:
    mark = "†" if _only_accuracy_moved(scores) else ""
    return format_interval(scores["difference"]) + mark if "difference" in scores else ""


def _only_accuracy_moved(scores: SetSummary) -> bool:
    return scores.get("only_shift", False) and scores["difference"]["mean"] > 0


def _spread(found: Spread | None) -> str:
    if found is None:
        return "-"
    return percent(found["mean"]) + ("" if found["spread"] is None else f" ± {percent(found['spread'])}")


def _time(row: MethodSummary) -> str:
    return duration(row["seconds"]) + ("*" if row["reused"] else "") if row["runs"] else ""

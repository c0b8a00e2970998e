"""A study's results as tables and notes."""

from itertools import chain, product
from operator import itemgetter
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
    parts = []
    for table in study["tables"]:
        if table["methods"]:
            parts.append(printable(caption(table)))
            parts += map(plain, tables_of(table))
            parts.append("\n".join(map(printable, findings(table)[:-1])))
    parts += map(plain, by_source(study))
    return "\n\n".join([*filter(None, parts), "\n".join(notes(study))])


def by_source(study: Study) -> list[Cells]:
    """Where sources were held out in turn: one table, with a row for each and their mean."""
    aurocs: dict[str, dict[str, float]] = {}  # by source and method
    for table in study["tables"]:
        if table["name"] == "sources":
            aurocs[table["title"]] = _aurocs_on_new_source(table)
    methods = list(dict.fromkeys(chain.from_iterable(aurocs.values())))
    if not methods:
        return []
    cells = [["AUROC on the held-out source", *methods]]
    for source, by_method in aurocs.items():
        cells.append([source, *(percent(by_method.get(method)) for method in methods)])
    complete = [by_method for by_method in aurocs.values() if len(by_method) == len(methods)]
    if complete:
        means = [mean(map(itemgetter(method), complete)) for method in methods]
        cells.append([f"mean of {len(complete)}", *map(percent, means)])
    return [cells]


def _aurocs_on_new_source(table: StudyTable) -> dict[str, float]:
    aurocs = {}
    for method in table["methods"]:
        auroc = _on_new_source(method) if method["runs"] else None
        if auroc:
            aurocs[method["method"]] = auroc["mean"]
    return aurocs


def _on_new_source(row: MethodSummary) -> Spread | None:
    return row["sets"][NEW_SOURCE]["auroc"]


def tables_of(table: StudyTable) -> list[Cells]:
    """A table for every two sets, so that each fits a page; then one for each slice."""
    methods = [method for method in table["methods"] if method["sets"]]
    planted = [method for method in methods if "planted" in method]
    if planted:
        return [_planted(planted), *_by_slice(methods)]
    tables = []
    for start in range(0, len(table["sets"]), 2):
        columns = [["method", *(method["method"] for method in methods)]]
        for name in table["sets"][start : start + 2]:
            columns += _set_columns(name, table, methods)
        if start == 0:
            columns += _cost_columns(methods)
        header, *rows = map(list, zip(*columns, strict=True))
        tables.append([header, *(row for row in rows if any(row[1:]))])
    return tables + _by_slice(methods)


def _cost_columns(methods: list[MethodSummary]) -> list[list[str]]:
    times = ["time", *map(_time, methods)]
    pairs = ["" if method["pairs"] is None else f"{method['pairs']:,.0f}" for method in methods]
    return [["pairs", *pairs], times] if any(pairs) else [times]


def _by_slice(methods: list[MethodSummary]) -> list[Cells]:
    found: dict[str, dict[str, dict[str, GroupSummary]]] = {}
    for row in methods:
        for name, scores in row["sets"].items():
            for title, groups in scores.get("slices", {}).items():
                for group, group_summaries in groups.items():
                    found.setdefault(f"{name} by {title}", {}).setdefault(group, {})[row["method"]] = group_summaries
    return [_groups(title, groups) for title, groups in found.items()]


def _groups(title: str, groups: dict[str, dict[str, GroupSummary]]) -> Cells:
    """From the scores by group and method. Of many groups, those where some method does worst."""
    lowest = {
        group: min((summary["rows"], summary["accuracy"]["mean"]) for summary in by_method.values())
        for group, by_method in groups.items()
    }
    title, shown = worst_groups(title, lowest)
    rows = (
        [group, method, _spread(summary["accuracy"]), _spread(summary["auroc"])]
        for group in shown
        for method, summary in groups[group].items()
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
    missing = sum(table["missing"] for table in study["tables"])
    if missing:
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
    records = []
    for table in study["tables"]:
        for method in table["methods"]:
            for (name, scores), (index, seed) in product(method["sets"].items(), enumerate(method["seeds"])):
                record = {"table": table["title"], "method": method["method"], "set": name, "seed": seed}
                record |= _scores_of_seed(scores, index)
                records.append(record | {"mean_seconds": method["seconds"]})
    return records


def _scores_of_seed(scores: Notes, index: int) -> Notes:
    """With the figures over all the seeds."""
    figures = {}
    for kind in ("score", "accuracy", "auroc"):
        figures[kind] = scores[kind] and scores[kind]["by_seed"][index]
    figures["mean"] = scores["score"]["mean"]
    figures["spread"] = scores["score"]["spread"]
    for end in ("mean", "low", "high"):
        figures[f"difference_{end}"] = scores.get("difference", {}).get(end)
    return figures


def _set_columns(name: str, table: StudyTable, methods: list[MethodSummary]) -> list[list[str]]:
    """Each column is its heading and then a cell for each method. An empty one is left out."""
    cells_by_method = []
    for method in methods:
        scores = method["sets"].get(name)
        cells_by_method.append(_set_cells(table, scores) if scores else {})
    columns = []
    for heading in max(cells_by_method, key=len, default={}):
        cells = [method_cells.get(heading, "") for method_cells in cells_by_method]
        if any(cells):
            columns.append([name + heading if heading in ("", " F1") else heading, *cells])
    return columns


def _set_cells(table: StudyTable, scores: SetSummary) -> dict[str, str]:
    """By heading. The first is what follows the set's name."""
    is_f1 = table["score"] == "F1"
    paper = scores.get("paper")
    return {
        " F1" if is_f1 else "": _spread(scores["score"]),
        "vs plain": _difference(scores),
        "best threshold": _spread(scores["threshold_alone"]) if "threshold_alone" in scores else "",
        "accuracy": _spread(scores["accuracy"]) if is_f1 else "",
        "AUROC": _spread(scores["auroc"]),
        "paper": "" if paper is None else f"{paper:.1f}",
    }


def _planted(methods: list[MethodSummary]) -> Cells:
    sets = ("dev", "against", "vs plain", "AUROC", "with")
    cells = [["method", *sets, "score", "chance", "recovery", "worst group", "time"]]
    for row in methods:
        dev = row["sets"]["dev"]
        against = row["sets"]["against"]
        agreeing = row["sets"]["with"]
        planted = row["planted"]
        recovery = "-" if planted["recovery"] is None else str(round(100 * planted["recovery"]))
        scores = _spread(dev["score"]), _spread(against["score"]), _difference(against), _spread(against["auroc"])
        planted_cells = _spread(planted["score"]), percent(planted["chance"]), recovery, percent(planted["worst_group"])
        cells.append([row["method"], *scores, _spread(agreeing["score"]), *planted_cells, _time(row)])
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
    if row["runs"]:
        return duration(row["seconds"]) + ("*" if row["reused"] else "")
    return ""

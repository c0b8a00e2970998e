"""A probe's results in words and tables."""

from collections.abc import Sequence

from unshortcut.log import printable
from unshortcut.records import ProbeResult, ProbeTest, RepairRecord
from unshortcut.report.tables import Cells, percent, plain

_SHOWN = 12
_LONGEST = 160


def sentence(result: ProbeResult) -> str:
    if result["outcome"] == "too few rows":
        return f"No conclusion: {result['rows']} rows are too few to clear a model. Give a few hundred."
    if result["outcome"] == "nothing found":
        size = f"{len(result['tests'])} tests on {result['rows']:,} rows"
        return f"No likely artefact stands out, in {size}."
    test = next(test for test in result["tests"] if test["artefact"] and test["stands_out"])
    effect = "leaves a wrong match in" if test["should_change"] else "flips"
    return (
        f'The model relies on "{test["span"]}": the test "{test["edit"]}" {effect} {test["flip_rate"]:.0%} of '
        f"{test['rows']:,} answers. Its control flips {test['control_flip_rate']:.0%}."
    )


def tests_table(tests: Sequence[ProbeTest]) -> Cells:
    cells = [["cue", "edit", "likely", "rows", "flips", "95% interval", "control"]]
    for test in tests:
        likely = f"artefact: {test['artefact']}" if test["artefact"] else "the meaning"
        edit = test["edit"] + (" (should change)" if test["should_change"] else "")
        figures = percent(test["flip_rate"]) + " *"[test["stands_out"]], " to ".join(map(percent, test["interval"]))
        cells.append(
            [test["span"][:40], edit, likely, f"{test['rows']:,}", *figures, percent(test["control_flip_rate"])]
        )
    return cells


def for_terminal(result: ProbeResult) -> str:
    tests, lines = result["tests"], []
    if tests:
        shown = f"The top {_SHOWN} of {len(tests)} tests" if len(tests) > _SHOWN else "Tests"
        lines += [f"{shown}, in %. A star marks a finding.", "", plain(tests_table(tests[:_SHOWN]), 3), ""]
    for test in [test for test in tests if test["stands_out"] and "before" in test["examples"][0]][:3]:
        example = test["examples"][0]
        lines.append(printable(f"{test['name']}, for example:"))
        for texts, answer in (
            (example["before"], example["answer_before"]),
            (example["after"], example["answer_after"]),
        ):
            lines.append(printable(f"  {answer} <- {' | '.join(map(_shortened, texts))}"))
    lines += [
        "",
        "Not tested:",
        *(printable(f"  - {each}") for each in result["not_tested"]),
        "",
        printable(result["sentence"]),
    ]
    return "\n".join([*lines, *(["To repair it:", f"  {printable(result['next'])}"] if result["next"] else [])])


def repair_table(repair: RepairRecord) -> Cells:
    after = {(test["name"], test["column"]): test for test in repair["after"]}
    cells = [["cue", "edit", "rows", "flips before", "flips after", "control after"]]
    for test in repair["before"]:
        if now := after.get((test["name"], test["column"])):
            shares = test["flip_rate"], now["flip_rate"], now["control_flip_rate"]
            cells.append([test["span"][:40], test["edit"], f"{test['rows']:,}", *map(percent, shares)])
    return cells


def repair_sentence(repair: RepairRecord) -> str:
    rows = f"{repair['rows']:,} unedited rows that it did not train on"
    return f"The repair changed {repair['changed']:.1%} of the answers on {rows}. The labels are {repair['labels']}."


def _shortened(text: str) -> str:
    """Datelines and signatures are at the ends."""
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"

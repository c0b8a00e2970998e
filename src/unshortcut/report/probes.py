"""A probe's results in words and tables."""

from collections.abc import Sequence

from unshortcut.errors import quoted
from unshortcut.log import printable
from unshortcut.records import Direction, ProbeResult, ProbeTest, RepairRecord
from unshortcut.report import advice
from unshortcut.report.tables import Cells, percent, plain

_SHOWN = 12
_RARE = 0.25
_LONGEST = 160


def findings(result: ProbeResult) -> list[ProbeTest]:
    """The tests of likely artefacts that stand out."""
    return [test for test in result["tests"] if test["artefact"] and test["stands_out"]]


def triggers(result: ProbeResult) -> list[ProbeTest]:
    """Words that seem to be the meaning, but that alone turn many texts to an answer that is otherwise rare."""
    rare = [name for name, rows in result["answers"].items() if rows < _RARE * result["rows"]]
    words = (
        test for test in result["tests"] if test["stands_out"] and not test["artefact"] and test["edit"] == "insert"
    )
    return [test for test in words if test["directions"][0]["after"] in rare and test["worst_rate"] >= _RARE]


def sentence(result: ProbeResult) -> str:
    found = findings(result)
    if found:
        test = found[0]
        return f'The model relies on "{test["span"]}": the test "{test["edit"]}" {effect(test)}.{_control(test)}'
    if result["outcome"] == "too few rows":
        return f"No conclusion: {result['rows']} rows are too few to clear a model. Give a few hundred."
    if result["untested_cues"]:
        return f"No conclusion: {quoted(result['untested_cues'][0])} could not be tested. Give texts that have it."
    if result["outcome"] == "cannot tell":
        usual = quoted(max(result["answers"], key=result["answers"].__getitem__))
        return f"No conclusion: the model calls nearly every text {usual}. Add texts that get its other answers."
    said = f"No likely artefact stands out, in {len(result['tests'])} tests on {result['rows']:,} rows."
    for test in triggers(result)[:1]:
        said += f' But inserting "{test["span"]}" {effect(test)}. If that word alone should not, name it as a cue.'
    return said


def effect(test: ProbeTest) -> str:
    """On the answer that the edit changes most clearly."""
    if test["replaces_a_text"]:
        unmoved = f"{test['flip_rate']:.0%} of {test['rows']:,} answers"
        return f"leaves {unmoved} as they were, so {quoted(test['column'])} is hardly read"
    if test["should_change"]:
        return f"leaves a wrong match in {test['flip_rate']:.0%} of {test['rows']:,} answers"
    first = test["directions"][0]
    of = f"of {first['rows']:,} {quoted(first['before'])} answers"
    if not _shows_in_flips(first):
        return f"moves the score far in {first['moved_rate']:.0%} {of}"
    return f"turns {first['flip_rate']:.0%} {of} to {quoted(first['after'])}"


def _control(test: ProbeTest) -> str:
    """On the rows and by the measure that `effect` gives."""
    if test["should_change"]:
        return ""
    first = test["directions"][0]
    if _shows_in_flips(first):
        return f" Its control flips {first['control_flip_rate']:.0%} of them."
    return f" Its control does so in {first['control_moved_rate']:.0%} of them."


def _shows_in_flips(direction: Direction) -> bool:
    excess_flips = direction["flip_rate"] - direction["control_flip_rate"]
    excess_moves = direction["moved_rate"] - direction["control_moved_rate"]
    return direction["after"] is not None and excess_flips >= excess_moves / 2


def tests_table(tests: Sequence[ProbeTest]) -> Cells:
    cells = [["cue", "edit", "likely", "rows", "flips", "95% interval", "control", "worst"]]
    for test in tests:
        likely = f"artefact: {test['artefact']}" if test["artefact"] else "the meaning"
        edit = test["edit"] + (" (should change)" if test["should_change"] else "")
        figures = percent(test["flip_rate"]), " to ".join(map(percent, test["interval"]))
        worst = percent(test["worst_rate"]) + " *"[test["stands_out"]]
        cells.append(
            [test["span"][:40], edit, likely, f"{test['rows']:,}", *figures, percent(test["control_flip_rate"]), worst]
        )
    return cells


def for_terminal(result: ProbeResult) -> str:
    tests = result["tests"]
    lines = []
    if tests:
        shown = f"The top {_SHOWN} of {len(tests)} tests" if len(tests) > _SHOWN else "Tests"
        lines += [
            f"{shown}, in %. A star marks a finding. Worst: the flips and large shifts of score for one answer.",
            "",
            plain(tests_table(tests[:_SHOWN]), 3),
            "",
        ]
    for test in [test for test in tests if test["stands_out"] and "before" in test["examples"][0]][:3]:
        example = test["examples"][0]
        lines.append(printable(f"{test['name']} {effect(test)}. For example:"))
        for texts, answer in (
            (example["before"], example["answer_before"]),
            (example["after"], example.get("score_change", example["answer_after"])),
        ):
            lines.append(printable(f"  {answer} <- {' | '.join(map(_shortened, texts))}"))
    lines += [
        "",
        "Not tested:",
        *(printable(f"  - {limit}") for limit in result["not_tested"]),
        "",
        printable(result["sentence"]),
    ]
    return "\n".join([*lines, *advice.for_terminal(result)])


def repair_table(repair: RepairRecord) -> Cells:
    after = {(test["name"], test["column"]): test for test in repair["after"]}
    cells = [["cue", "edit", "rows", "flips before", "flips after", "control after"]]
    for test in repair["before"]:
        now = after.get((test["name"], test["column"]))
        if now:
            shares = test["flip_rate"], now["flip_rate"], now["control_flip_rate"]
            cells.append([test["span"][:40], test["edit"], f"{test['rows']:,}", *map(percent, shares)])
    return cells


def repair_sentence(repair: RepairRecord) -> str:
    rows = f"{repair['rows']:,} unedited rows that it did not train on"
    return f"The repair changed {repair['changed']:.1%} of the answers on {rows}. The labels are {repair['labels']}."


def _shortened(text: str) -> str:
    """Datelines and signatures are at the ends."""
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"

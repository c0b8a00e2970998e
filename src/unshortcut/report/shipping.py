"""A calibration and an export, for the terminal."""

from unshortcut import log
from unshortcut.errors import quoted
from unshortcut.records import Calibration, Export
from unshortcut.report.tables import exact_percent, plain


def describe_calibration(calibration: Calibration) -> str:
    cells = [["source", "harmless rows", "false alarms before", "after", "positive rows", "misses before", "after"]]
    for name, rows in calibration["sources"].items():
        harmless = rows["harmless"], rows["false_alarms_before"], rows["false_alarms"]
        positive = rows["positives"], rows["misses_before"], rows["misses"]
        cells.append([name, *(f"{count:,}" for count in (*harmless, *positive))])
    label = quoted(calibration["positive"])
    if calibration["false_alarms"]:
        bound = f"calls at most {exact_percent(calibration['false_alarms'])} of new harmless rows like these {label}"
    else:
        bound = f"catches at least {exact_percent(calibration['at_recall'] or 0)} of new {label} rows like these"
    sentence = f"With {calibration['confidence']:.0%} confidence, it {bound}."
    if not any(rows["positives"] for rows in calibration["sources"].values()):
        sentence += " What it still catches is unknown: run evaluate on positive rows."
    return f"{plain(cells)}\n\n{log.printable(sentence)}"


def describe_export(export: Export) -> str:
    sentences = [f"Exported for {export['runtime']}, in {export['precision']}."]
    check = export["check"]
    if check:
        sentences.append(f"It changes {check['changed']:,} of {check['rows']:,} answers on {check['table']}.")
        sentences += [check["verdict"]["sentence"]] if check["verdict"] else []
    return log.printable(" ".join(sentences))

"""The figures that the CI-sNLU paper reports (BERT-base, all rows, mean of five runs), to print beside ours."""

_SETS = {"mnli": ("dev", "HANS"), "fever": ("dev", "Symmetric v0.1"), "qqp": ("dev", "PAWS")}
_COLUMNS = [(task, name) for task, names in _SETS.items() for name in names]
_MAIN: dict[str, tuple[float | None, ...]] = {
    "plain": (84.5, 61.5, 85.6, 55.7, 87.9, 48.7),
    "known-reweight": (83.5, 69.2, 84.6, 61.7, 85.5, 49.7),
    "known-poe": (82.9, 67.9, 86.5, 60.6, 84.3, 50.3),
    "known-conf-reg": (84.5, 69.1, 86.4, 60.5, 85.0, 49.0),
    "shallow-reweight": (82.3, 69.1, 87.2, 60.8, 79.4, 46.4),
    "shallow-poe": (82.7, 69.8, 85.4, 60.9, 80.7, 47.4),
    "shallow-conf-reg": (83.9, 67.7, 87.9, 60.4, 83.9, 49.2),
    "weak-learner": (83.3, 67.9, 85.3, 58.5),
    "ltgr": (84.4, 58.0, 85.5, 57.9),
    "ci-snlu": (83.2, 73.1, 85.0, 63.9, 85.5, 51.3),
    "ci-snlu +bias": (84.5, None, 84.8, None, 86.2),
    "ci-snlu-no-retrospection": (81.2, 72.9),
    "ci-snlu-poe": (81.7, 71.3),
    "ci-snlu-poe-no-retrospection": (79.4, 67.3),
}
_ANLI = {"plain": (0.0, 28.9, 28.8), "shallow-poe": (26.4, 29.5, 29.3), "ci-snlu": (27.2, 29.5, 31.5)}
_ROUNDS = [("mnli", f"ANLI R{number}") for number in (1, 2, 3)]

FIGURES = {  # in percent, by method, task and set
    (method, *column): figure
    for table, columns in ((_MAIN, _COLUMNS), (_ANLI, _ROUNDS))
    for method, figures in table.items()
    for column, figure in zip(columns, figures, strict=False)
}
FINDINGS = {
    "sensitivity": "The paper finds the scores steady for tau_p above 0.8, tau above 0.9 and alpha from 0.3 to 0.7.",
    "size": "The paper finds that on HANS, CI-sNLU keeps gaining from more rows, and the shallow method does not.",
}

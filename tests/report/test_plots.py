from itertools import pairwise

import pytest
from matplotlib.figure import Figure

from unshortcut.report.plots import study_figure


@pytest.mark.parametrize("sizes", [(2_500, 17_500), (50_000, 350_000)])
def test_the_sample_size_axis_has_labels_that_do_not_collide(sizes, monkeypatch):
    panels = []

    def measure(figure, *_, **__):  # in savefig's place, since the ticks depend on the style in force
        figure.draw_without_rendering()
        panels.extend([label.get_window_extent() for label in axes.get_xticklabels()] for axes in figure.axes)

    monkeypatch.setattr(Figure, "savefig", measure)
    sets = {name: {"score": {"mean": 0.5, "spread": None}} for name in ("dev", "HANS")}
    methods = [{"method": "shallow-poe", "runs": 1, "sets": sets}]
    study_figure({"name": "size", "tables": [{"rows": rows, "sets": list(sets), "methods": methods} for rows in sizes]})

    assert len(panels) == 2
    for boxes in panels:
        assert len(boxes) >= 3 and all(right.x0 - left.x1 > 5 for left, right in pairwise(boxes))

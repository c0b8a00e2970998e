"""An early guess at how long the whole run takes."""

import time

from unshortcut import console
from unshortcut.encoder.hardware import Hardware
from unshortcut.settings import TINY_MODEL

PASS_COST = 0.3  # of reading a row, against training on it


class Estimate:
    """`work` is the run's cost in training rows. The first few steps give the pace."""

    def __init__(self, work: float, hardware: Hardware) -> None:
        self.work, self.hardware = work, hardware
        self._started: float | None = None
        self._rows = 0
        self._told = False

    def step(self, rows: int) -> None:
        if self._started is None:  # the first step also warms the kernels up
            self._started = time.monotonic()
            return
        self._rows += rows
        if not self._told and (elapsed := time.monotonic() - self._started) > 3:
            self._told = True
            seconds = self.work * elapsed / self._rows
            console.notice(
                f"At {self._rows / elapsed:,.0f} rows a second, the whole run takes about {console.duration(seconds)}."
            )
            if self.hardware.device.type == "cpu" and seconds > 120:
                console.notice(
                    "To go faster on a CPU: fewer rows (--max-rows), a shorter --max-length, or a smaller --model "
                    f"(cross-encoder/ms-marco-MiniLM-L6-v2, {TINY_MODEL}). A GPU is used when there is one."
                )

"""A signal that arrives while Python runs a finalizer, where it discards exceptions."""

import signal
import subprocess
import sys

import pytest

from unshortcut import signals

PROGRAM = """
import signal, sys, time
from unshortcut import cli, signals

class Finalizer:
    def __del__(self):
        signal.raise_signal(int(sys.argv[1]))

def work(*arguments, **options):
    Finalizer()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.app = work
"""
LIBRARY = """
try:
    with signals.interruptible():
        work()
except KeyboardInterrupt as stop:
    print("Stopped.", file=sys.stderr)
    sys.exit(128 + stop.number)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("start", ["cli.run()", LIBRARY], ids=["command", "library"])
def test_a_signal_during_a_finalizer_still_stops_the_work(start, number):
    done = subprocess.run([sys.executable, "-c", PROGRAM + start, str(int(number))], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + number, "Stopped.\n")


def test_other_errors_in_finalizers_reach_the_callers_hook(monkeypatch):
    class Broken:
        def __del__(self):
            raise ValueError

    seen = []
    monkeypatch.setattr(sys, "unraisablehook", hook := lambda lost: seen.append(lost.exc_type))
    with signals.interruptible():
        Broken()
    assert seen == [ValueError] and sys.unraisablehook is hook

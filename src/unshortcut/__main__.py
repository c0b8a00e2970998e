"""`python -m unshortcut`, which is also how `torchrun -m` starts it."""

from unshortcut.cli import run

run()

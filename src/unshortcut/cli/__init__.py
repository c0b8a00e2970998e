"""The `unshortcut` command: a thin layer over the Python API."""

import atexit
import ctypes
import gc
import io
import os
import platform
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import CycloptsError

from unshortcut import log, signals
from unshortcut.cli.commands import app
from unshortcut.cli.flags import as_flags
from unshortcut.errors import GateFailed, InputError, UnshortcutError


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    wording = log.wording.set(as_flags)
    try:
        app(_with_baseline(sys.argv[1:] if arguments is None else arguments), print_error=False, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        _fail(f"error: {' '.join(str(error).split())} See --help.", 2)
    except GateFailed as error:
        _fail(f"failed: {error}", 3)
    except UnshortcutError as error:
        _fail(f"error: {error}", 2 if isinstance(error, InputError) else 1)
    except MemoryError:
        _fail("error: Out of memory. Use fewer rows, or a machine with more.", 1)
    except KeyboardInterrupt as stop:
        _fail(str(stop) or "Stopped.", 128 + getattr(stop, "number", 2))
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(f"error: {error}. Check that path, its permissions and the free space.", 1)
    finally:
        log.wording.reset(wording)


def run() -> None:
    """The program. It owns its process, so it may change what a library call must leave alone."""
    tune_memory()
    atexit.register(gc.freeze)  # or Python's last collections would take most of a second over torch's objects
    with signals.interruptible([signal.SIGTERM]):  # Ctrl-C is left as the shell set it
        main()


def tune_memory() -> None:
    gc.set_threshold(50_000)  # each full collection walks every object of torch and transformers
    if platform.libc_ver()[0] == "glibc":  # it hands large blocks back at once, and each step would fault them in again
        trim_threshold = -1
        mmap_threshold = -3
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_threshold, 2**25)


def _with_baseline(arguments: Sequence[str]) -> list[str]:
    """--baseline may come without a value, which the parser has no form for."""
    following = [*arguments[1:], "-"]
    pairs = zip(arguments, following, strict=False)
    return ["--baseline=plain" if word == "--baseline" and after.startswith("-") else word for word, after in pairs]


def _fail(message: str, status: int) -> NoReturn:
    if log.is_main_process():
        print(log.printable(as_flags(message)), file=sys.stderr)
    sys.exit(status)

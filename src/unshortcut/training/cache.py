"""Finished stages (bias models, teachers, their features), kept under a fingerprint of all that made them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from unshortcut import console, files
from unshortcut.errors import UnshortcutError
from unshortcut.training import storage
from unshortcut.training.storage import Saved

LARGEST = 10 * 2**30


def shared_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("UNSHORTCUT_CACHE") or home / "unshortcut")


class Cache:
    """A run has its own copy of each entry until it ends, so that it can resume without the shared one."""

    def __init__(self, own: Path, shared: Path | None) -> None:
        self.own, self.shared = own, shared

    def get(self, stage: str, key: str) -> Saved | None:
        own = self.own / f"{stage}.done.safetensors"
        for path in (own, *([self.shared / f"{key}.safetensors"] if self.shared else [])):
            if not path.is_file():
                continue
            try:
                saved = storage.read(path)
            except storage.Damaged:
                console.warn(f"The cache entry {path} is damaged; it will be made again.")
                with suppress(OSError):
                    path.unlink()
                continue
            if path != own:
                _copy(path, own)
                with suppress(OSError):
                    path.touch()
            return saved
        return None

    def put(self, stage: str, key: str, saved: Saved) -> None:
        own = self.own / f"{stage}.done.safetensors"
        storage.write(own, saved)
        if self.shared:
            try:
                _copy(own, self.shared / f"{key}.safetensors")
            except UnshortcutError:
                console.warn(f"Can't write to the cache in {self.shared}; going on without. Set UNSHORTCUT_CACHE.")
            else:
                _trim(self.shared)


def _copy(source: Path, target: Path) -> None:
    with files.replacing(target) as partial:
        try:
            partial.unlink()
            partial.hardlink_to(source)
        except OSError:  # another file system
            shutil.copyfile(source, partial)


def _trim(folder: Path) -> None:
    """Drop the entries that were used longest ago."""
    with suppress(OSError):  # another run may be trimming too
        entries = [(path.stat(), path) for path in folder.glob(f"{'[0-9a-f]' * 32}.safetensors")]
        kept = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if kept and kept + status.st_size > LARGEST:
                path.unlink()
            else:
                kept += status.st_size

"""The saved states of one model's training. The one before the newest is kept, in case that is damaged."""

import time
from pathlib import Path

from unshortcut import console
from unshortcut.encoder.hardware import Hardware
from unshortcut.training import storage
from unshortcut.training.storage import Saved


class Checkpoints:
    def __init__(self, folder: Path, stage: str, hardware: Hardware, seconds: float) -> None:
        self.folder, self.stage, self.hardware, self.seconds = folder, stage, hardware, seconds
        self._saved_at = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved_at >= self.seconds

    def exist(self) -> bool:
        return bool(self._paths())

    def save(self, state: Saved) -> None:
        self.hardware.first_does(lambda: self._write(state))
        self._saved_at = time.monotonic()

    def latest(self) -> Saved | None:
        return self.hardware.first_does(self._read)

    def clear(self) -> None:
        if self.hardware.rank == 0:
            for path in self._paths():
                path.unlink()

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self.stage}.{'[0-9]' * 8}.safetensors"))

    def _write(self, state: Saved) -> None:
        paths = self._paths()
        number = int(paths[-1].suffixes[-2][1:]) + 1 if paths else 1
        storage.write(self.folder / f"{self.stage}.{number:08}.safetensors", state)
        for path in paths[:-1]:
            path.unlink()

    def _read(self) -> Saved | None:
        paths = self._paths()
        while paths:
            path = paths.pop()
            try:
                return storage.read(path)
            except storage.Damaged:
                instead = "going on from the one before it" if paths else "starting that stage again"
                console.warn(f"The checkpoint {path} is damaged; {instead}.")
                path.unlink()
        return None

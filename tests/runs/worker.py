"""What each process does under `torchrun` in test_processes.py."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

import unshortcut
from tests.torchrun import record_threads_at_exit
from unshortcut.config import HardwareConfig
from unshortcut.methods.ci_snlu.retrospection import update_g
from unshortcut.models.hardware import Hardware

folder = Path(sys.argv[1])
record_threads_at_exit(folder)
hardware = Hardware.choose(HardwareConfig(device="cpu"), distributed=True)
rows = load_file(folder / "rows.safetensors")
g = torch.zeros_like(rows["h"])
counts = update_g(g, **rows, tau=0.9, alpha=0.5, hardware=hardware, tile=16)
save_file({"g": g, "counts": counts}, folder / f"found-{hardware.rank}.safetensors")
for name, settings in json.loads((folder / "runs.json").read_text()).items():
    unshortcut.train(out=folder / name, **settings)

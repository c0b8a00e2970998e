"""The GPU tests, the training benchmark and one short real run. Each has a time limit, and together under 10 minutes.

python -m benchmarks.gpu_check --mnli FOLDER [--out build/gpu-check]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import torch

from benchmarks.common import MODELS, table_file
from unshortcut import files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnli", type=Path, required=True, help="a folder called mnli, with train.* and dev_matched.*")
    parser.add_argument("--out", type=Path, default=Path("build/gpu-check"))
    parser.add_argument("--on-cpu", action="store_true", help="try this script without a GPU, at a very small size")
    options = parser.parse_args()
    if not options.on_cpu and not torch.accelerator.is_available():
        sys.exit("PyTorch finds no GPU. Install a build of torch for your CUDA version, or try --on-cpu.")
    out, device = options.out, torch.cuda.get_device_name() if torch.cuda.is_available() else "no CUDA device"
    models, scale, model, rows = ("tiny", 0.1, "tiny", 500) if options.on_cpu else ("base,deberta", 10, "base", 20_000)
    timing = ["--data", options.mnli.parent, "--only", "training", "--models", models, "--scale", scale, "--out", out]
    data = [table_file(options.mnli, "train"), "--dev", table_file(options.mnli, "dev_matched"), "--max-rows", rows]
    settings = ["--method", "ci-snlu", "--model", MODELS[model], "--epochs", 2, "--out", out / "run", "--overwrite"]
    steps = {
        "tests": (90, ["pytest", "-rs", "tests/runs/test_accelerator.py"]),
        "training benchmark": (300, ["benchmarks.speed", *timing]),
        "real run": (190, ["unshortcut", "train", *data, *settings]),
    }
    out.mkdir(parents=True, exist_ok=True)
    report, failed = f"# {device}, torch {torch.__version__}\n", False
    for name, (limit, arguments) in steps.items():
        started, command = time.monotonic(), [sys.executable, "-m", *map(str, arguments)]
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=limit, check=False)
            outcome, output = f"exit status {done.returncode}" if done.returncode else "ok", done.stdout
        except subprocess.TimeoutExpired:
            outcome, output = "stopped at its time limit", ""
        failed |= outcome != "ok"
        report += f"\n## {name}: {outcome}, {time.monotonic() - started:.0f} s\n\n```\n{output}```\n"
        files.write_text(out / "report.md", report)
    print(report)
    sys.exit(failed)


if __name__ == "__main__":
    main()

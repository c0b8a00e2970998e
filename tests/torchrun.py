"""Running a script as two processes, and checking that they end cleanly."""

import atexit
import os
import subprocess
import sys
from pathlib import Path


def launch(*script, folder, timeout):
    """Run the script with `folder` as its last argument. It must call `record_threads_at_exit` first."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    subprocess.run([sys.executable, *torchrun, *script, folder], check=True, timeout=timeout)
    # A Gloo thread that is alive at exit aborts its process only now and then, so look for the thread itself.
    for rank in (0, 1):
        assert "gloo" not in (folder / f"threads-{rank}.txt").read_text()


def record_threads_at_exit(folder):
    """Only Linux lists native threads by name. Elsewhere the list is empty."""

    @atexit.register
    def record():
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        Path(folder, f"threads-{os.environ['RANK']}.txt").write_text("".join(names))

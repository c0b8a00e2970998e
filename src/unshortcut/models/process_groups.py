"""Starting and ending the process groups of a `torchrun` job.

A Gloo group's threads free its tensors, and one that does so while Python shuts down aborts the process.
They stop only when the last reference to the group is gone, so the Gloo groups started here are released at exit.
"""

import atexit
from functools import cache
from importlib import import_module
from typing import cast

import torch
import torch.distributed as dist


def join(*, cpu: bool) -> tuple[torch.device, int, int]:
    """Start the default group, unless the caller has. Return this process's device and rank, and the world size."""
    from accelerate import PartialState

    if cpu and not dist.is_initialized():
        # If torch imports this later, its default arguments keep a reference to the group.
        import_module("torch.distributed.nn.functional")
        atexit.register(_destroy, None)
    state = PartialState(cpu=cpu)  # without cpu=True each process would train alone
    return state.device, state.process_index, state.num_processes


@cache
def hosts() -> dist.ProcessGroup:
    """A group that exchanges values between CPUs, whatever device the processes train on."""
    group = cast(dist.ProcessGroup, dist.new_group(backend="gloo"))
    atexit.register(_release_hosts)
    return group


def _release_hosts() -> None:
    _destroy(hosts())
    hosts.cache_clear()


def _destroy(group: dist.ProcessGroup | None) -> None:
    if dist.is_initialized():  # the caller may have destroyed every group already
        dist.destroy_process_group(group)

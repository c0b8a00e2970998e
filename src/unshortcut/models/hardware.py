"""The device, the precision, and the other processes of a `torchrun` job."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar, cast

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from unshortcut import log
from unshortcut.config import HardwareConfig
from unshortcut.errors import InputError, UnshortcutError
from unshortcut.models import process_groups

T = TypeVar("T")

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str = "fp32"  # of training
    scoring_precision: str = "fp32"
    rank: int = 0
    processes: int = 1
    config: HardwareConfig = field(default_factory=HardwareConfig)
    accumulation: int = 1  # the parts that a training batch is computed in. Other passes shrink with it

    @classmethod
    def choose(cls, config: HardwareConfig, *, distributed: bool = False) -> "Hardware":
        """With `distributed`, join the other processes that `torchrun` started."""
        device = _choose_device(config.device)
        rank = 0
        processes = 1
        if distributed and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            device, rank, processes = process_groups.join(cpu=device.type != "cuda")
        precision = scoring_precision = str(config.precision)
        if precision == "auto":
            precision = _fastest_precision(device)
            scoring_precision = "fp32"  # so that scores are what stock transformers gives
        elif precision == "fp16" and device.type == "mps":
            log.warning("On mps, fp16 can overflow unnoticed. Using fp32; `precision='bf16'` is safe.")
            precision = scoring_precision = "fp32"
        return cls(device, precision, scoring_precision, rank, processes, config)

    def summary(self) -> dict[str, str | int]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = self.device.type
        threads = torch.get_num_threads()
        return {"device": name, "precision": self.precision, "threads": threads, "processes": self.processes}

    @property
    def half_type(self) -> torch.dtype | None:
        """The type that training computes in, unless that is fp32."""
        return None if self.precision == "fp32" else _DTYPES[self.precision]

    def length_multiple(self, hidden_size: int) -> int:
        """Batches come in few lengths wherever a kernel is compiled and kept for each shape.

        Accelerators do that, and so does oneDNN. The narrower the model, the less the padding costs.
        The shapes also decide dropout's draws, so a stored run resumes exactly only while they stay.
        """
        if self.device.type != "cpu":
            return 32
        if not torch.is_grad_enabled():
            return 1
        if hidden_size <= 256:
            return 32
        return 16 if hidden_size <= 512 else 8

    @property
    def is_cpu_in_fp32(self) -> bool:
        """Whether this thread now computes on a CPU, outside autocast."""
        return self.device.type == "cpu" and not torch.is_autocast_enabled("cpu")

    def scoring_batch_tokens(self, hidden_size: int, batches_at_once: int) -> int:
        """The size of a batch without gradients. On a CPU it should stay in the cache; a GPU wants to be filled."""
        if self.device.type != "cpu":
            return max(2**14 // self.accumulation, 512)
        fills_cache_sooner = hidden_size > 512 and (self.precision == "fp32" or batches_at_once > 1)
        return (1024 if fills_cache_sooner else 2048) // batches_at_once

    @contextmanager
    def autocast(self, precision: str) -> Iterator[None]:
        is_half = precision != "fp32"
        half_type = _DTYPES[precision] if is_half else None
        with torch.autocast(self.device.type, half_type, enabled=is_half), self.attention_kernels():
            yield

    def attention_kernels(self) -> AbstractContextManager[None]:
        """All but cuDNN's, which takes longer to plan a new shape than to compute it."""
        if self.device.type != "cuda":
            return nullcontext()
        return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])

    def to_device(self, values: np.ndarray) -> Tensor:
        """The array as a tensor on the device. The host does not wait for the copy."""
        tensor = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def seed(self, *keys: int) -> None:
        """Seed torch from these keys. Random state then needs no saving, and no stage disturbs another's."""
        seed = int(np.random.SeedSequence(keys).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """Add up over all processes, in place."""
        if self.processes > 1:
            dist.all_reduce(tensor)
        return tensor

    def broadcast(self, tensor: Tensor, owner: int) -> Tensor:
        """Give every process the owner's values, in place."""
        if self.processes > 1:
            dist.broadcast(tensor, owner)
        return tensor

    def any_process(self, flag: bool) -> bool:
        """Whether the flag is set on any process. It is exchanged between CPUs, so no GPU waits for it."""
        if self.processes == 1:
            return flag
        votes = torch.tensor([int(flag)])
        dist.all_reduce(votes, group=process_groups.hosts())
        return bool(votes.item())

    def on_main_process(self, action: Callable[[], T]) -> T:
        """Run an action, such as writing a file, on the main process. The others get its result or its error."""
        if self.processes == 1:
            return action()
        outcome: list[object] = [None]
        if self.rank == 0:
            try:
                outcome[0] = action()
            except UnshortcutError as error:
                outcome[0] = error
        dist.broadcast_object_list(outcome, 0, group=process_groups.hosts())
        if isinstance(outcome[0], UnshortcutError):
            raise outcome[0]
        return cast(T, outcome[0])


@contextmanager
def explaining_memory(fix: str) -> Iterator[None]:
    """Turn running out of memory, on any device, into an error with this advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in signs):
            raise
        raise UnshortcutError(f"Out of memory. {fix}") from error


def _choose_device(name: str) -> torch.device:
    is_available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(device for device in is_available if is_available[device])
    if not is_available[name]:
        raise InputError(f"`device` {name}: this torch build finds no such device. Leave it out.")
    return torch.device(name)


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # Without these instructions bf16 is emulated, and several times slower than fp32.
    features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    if device.type == "cpu" and (features.get("amx_bf16") or features.get("avx512_bf16")):
        return "bf16"
    return "fp32"

"""A pretend accelerator. Its tensors hold CPU values, and refuse what a real device refuses.

Registering it changes torch for the whole process, so the tests run this file as a program.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import torch
from torch.utils import backend_registration

aten = torch.ops.aten
_INDEXING = {aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_}
_READING = {aten._local_scalar_dense, aten.nonzero, aten.equal}
waits = Counter()  # how often the host had to wait for the device


class Backend(backend_registration._DummyBackendModule):
    def manual_seed(self, seed):
        pass

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend("pretend", Backend())
DEVICE = torch.device("pretend:0")


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        if held.dtype == torch.float64:
            raise TypeError("This device has no float64.")
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"Pretend({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        name, given, on_host = operation.overloadpacket, {}, []

        def unwrapped(tensor):
            held = tensor.held if isinstance(tensor, cls) else tensor
            given[id(held)] = tensor
            on_host.append(held is tensor and tensor.ndim > 0)
            return held

        takes_host_indices = name in _INDEXING and isinstance(args[0], cls)
        args, kwargs = _mapped(unwrapped, args), {key: _mapped(unwrapped, own) for key, own in (kwargs or {}).items()}
        if any(on_host) and not (name is aten.copy_ or takes_host_indices):
            raise RuntimeError(f"{operation} mixes devices.")
        leaves = kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cpu"
        waits["reads"] += leaves or name in _READING
        result = operation(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))

        def wrapped(tensor):
            return given[id(tensor)] if id(tensor) in given and operation._schema.is_mutable else cls(tensor)

        return result if leaves else _mapped(wrapped, result)


def _mapped(function, value):
    """Apply a function to the tensors in a value. torch's tree_map would take most of the tests' time."""
    if isinstance(value, list | tuple):
        return type(value)([_mapped(function, each) for each in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def _factory(operation):
    def make(*args, **kwargs):
        return Pretend(operation(*args, **kwargs | {"device": "cpu", "pin_memory": False}))

    return make


library = torch.library.Library("aten", "IMPL")
for name in ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye"):
    packet, _, overload = name.partition(".")
    library.impl(name, _factory(getattr(getattr(aten, packet), overload or "default")), "PrivateUse1")


def _copy(source, target, non_blocking=False):
    """torch.tensor(..., device=...) copies below the Python layer."""
    target.held.copy_(source)
    return target


library.impl("_copy_from", _copy, "PrivateUse1")


def main(plan):
    """Train, or probe and repair, each of the named runs, and print its losses and how often the host waited."""
    import unshortcut
    from unshortcut.cues.kinds.terms import LISTS
    from unshortcut.models import saving
    from unshortcut.models.hardware import Hardware

    Hardware.choose = classmethod(lambda cls, config, **_: cls(DEVICE, config=config))
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    save = saving.save  # safetensors reads a tensor's storage, which a wrapper lacks
    saving.save = lambda model, *rest: save(model.cpu(), *rest)
    found = {}
    for name, settings in json.loads(Path(plan).read_text()).items():
        waits.clear()
        if name == "repair":
            assert unshortcut.probe(
                settings["model"], settings["table"], test_rows=20, keep=[*LISTS, "style"], quiet=True
            )["tests"]
        record = (unshortcut.repair if name == "repair" else unshortcut.train)(**settings, quiet=True).record
        found[name] = {"losses": [each["loss"] for each in record["epochs"]], "waits": waits["reads"]} | record[
            "hardware"
        ]
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1])

"""A folder that `peft` saved: an adapter, often a head, and the name of the model that they belong to."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from safetensors import SafetensorError, safe_open

from unshortcut.errors import InputError, first_line

_WEIGHTS = "adapter_model.safetensors"
_HEADS = ("classifier.weight", "classifier.out_proj.weight", "score.weight", "classification_head.out_proj.weight")


class AdapterFolder(NamedTuple):
    path: Path
    base: str | None  # a folder or Hub id. None where the base model's files are beside the adapter
    shapes: dict[str, list[int]]  # of its weights, by their names in the merged model

    @classmethod
    def find(cls, source: str) -> Self | None:
        if not (config := Path(source) / "adapter_config.json").is_file():
            return None
        try:
            base = json.loads(config.read_bytes())["base_model_name_or_path"]
            with safe_open(config.with_name(_WEIGHTS), "numpy") as file:
                shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118 (not a dict)
        except (OSError, ValueError, TypeError, KeyError, SafetensorError) as error:
            fix = f"Save it again with peft, so that it has adapter_config.json and {_WEIGHTS}."
            raise InputError(f"Can't read the adapter in {source} ({first_line(error)}). {fix}") from error
        if (config.parent / "config.json").is_file() and any(map(_holds_base, config.parent.iterdir())):
            base = None
        elif not base or (Path(base) / "adapter_config.json").is_file():
            fix = "Set base_model_name_or_path in its adapter_config.json to a model without an adapter."
            raise InputError(f"The adapter in {source} does not name its base model. {fix}")
        return cls(config.parent, base, {key.removeprefix("base_model.model."): own for key, own in shapes.items()})

    @property
    def outputs(self) -> int | None:
        """Of its head, if it has one."""
        return next((self.shapes[name][0] for name in _HEADS if name in self.shapes), None)

    @contextmanager
    def base_model(self) -> Iterator[str]:
        """Its name. transformers would apply an adapter that it finds beside a model, so it gets links to the rest."""
        with tempfile.TemporaryDirectory() as links:
            for path in () if self.base else self.path.iterdir():
                if not path.name.startswith("adapter_"):
                    Path(links, path.name).symlink_to(path.resolve())
            yield self.base or links

    def merged_into(self, model: Any) -> Any:
        from peft import PeftModel  # slow to import

        return PeftModel.from_pretrained(model, self.path, torch_device="cpu").merge_and_unload().requires_grad_()


def _holds_base(path: Path) -> bool:
    return path.match("model*.safetensors") or path.match("pytorch_model*.bin")

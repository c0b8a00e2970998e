"""A folder that `peft` saved: an adapter, often a head, and the name of the model that they belong to."""

import json
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from safetensors import SafetensorError, safe_open

from unshortcut.errors import InputError, first_line, listed

CONFIG = "adapter_config.json"
WEIGHTS = "adapter_model.safetensors"
_PREFIX = "base_model.model."  # of every weight's name in that file
_HEADS = ("classifier.weight", "classifier.out_proj.weight", "score.weight", "classification_head.out_proj.weight")
_LANGUAGE_HEADS = ("lm_head.", "embed_out.")  # a classifier has no use for them


class AdapterFolder(NamedTuple):
    path: Path
    base: str | None  # a folder or Hub id. None where the base model's files are beside the adapter
    base_revision: str | None
    shapes: dict[str, list[int]]  # of its weights, by their names in the merged model

    @classmethod
    def find(cls, source: str) -> Self | None:
        folder = Path(source)
        if not (folder / CONFIG).is_file():
            return None
        try:
            config = json.loads((folder / CONFIG).read_bytes())
            base = config["base_model_name_or_path"]
            with safe_open(folder / WEIGHTS, "numpy") as file:
                shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118 (not a dict)
        except (OSError, ValueError, TypeError, KeyError, SafetensorError) as error:
            fix = f"Save it again with peft, so that it has {CONFIG} and {WEIGHTS}."
            raise InputError(f"Can't read the adapter in {source} ({first_line(error)}). {fix}") from error
        if "num_virtual_tokens" in config:
            raise _cannot_merge(source, config.get("peft_type"))
        if (folder / "config.json").is_file() and any(map(_holds_base, folder.iterdir())):
            base = None
        elif not base or (Path(base) / CONFIG).is_file():
            fix = f"Set base_model_name_or_path in its {CONFIG} to a model without an adapter."
            raise InputError(f"The adapter in {source} does not name its base model. {fix}")
        shapes = {key.removeprefix(_PREFIX): shape for key, shape in shapes.items()}
        return cls(folder, base, config.get("revision"), shapes)

    @property
    def outputs(self) -> int | None:
        """Of its head, if it has one."""
        return next((self.shapes[name][0] for name in _HEADS if name in self.shapes), None)

    @contextmanager
    def base_beside_it(self) -> Iterator[str]:
        """transformers would apply an adapter that it finds beside a model, so it gets links to the other files."""
        with tempfile.TemporaryDirectory() as links:
            for path in self.path.iterdir():
                if not path.name.startswith("adapter_"):
                    Path(links, path.name).symlink_to(path.resolve())
            yield links

    def merged_into(self, model: Any, tokens: int) -> Any:
        """`tokens` is the size of its tokenizer, which may have grown while it was trained."""
        import peft  # slow to import

        rows = self._embedding_rows(model) or max(tokens, model.get_input_embeddings().weight.shape[0])
        model.resize_token_embeddings(rows, mean_resizing=False)
        config = peft.PeftConfig.from_pretrained(str(self.path))
        if config.task_type != "SEQ_CLS":  # any other wrapper wants its own kind of model
            config.task_type = None
        with warnings.catch_warnings(action="ignore"):  # peft only warns of weights that it did not find
            adapted = peft.PeftModel.from_pretrained(model, self.path, config=config, torch_device="cpu")
        needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        merged = adapted.merge_and_unload()
        self._check_applied_in_full({key.removeprefix(_PREFIX) for key in needed}, set(merged.state_dict()))
        return merged.requires_grad_()

    def _embedding_rows(self, model: Any) -> int | None:
        name = next(name for name, module in model.named_modules() if module is model.get_input_embeddings())
        stored = (shape for key, shape in self.shapes.items() if _unwrapped(key) == f"{name}.weight")
        return next((shape[0] for shape in stored), None)

    def _check_applied_in_full(self, needed: set[str], of_model: set[str]) -> None:
        others = [key for key in self.shapes if key not in needed and not key.startswith(_LANGUAGE_HEADS)]
        unused = [key for key in others if _unwrapped(key) not in of_model]
        unmatched = [*unused, *sorted(needed - self.shapes.keys())]
        if unmatched:
            fix = "Merge it into the model that it was trained on, with merge_and_unload(), and save that."
            raise InputError(f"The adapter in {self.path} does not fit its base model: {listed(unmatched, 2)}. {fix}")


def merged(name: str, model: Any) -> Any:
    """A model in memory, with any adapter merged into its weights: peft's wrapper, or what transformers injected."""
    if not hasattr(model, "peft_config"):
        return model
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import AuxiliaryTrainingWrapper

    if hasattr(model, "merge_and_unload"):
        return model.merge_and_unload()
    if hasattr(model, "active_peft_config"):
        raise _cannot_merge(name, model.active_peft_config.peft_type.value)
    for path, module in reversed(list(model.named_modules())):
        if isinstance(module, BaseTunerLayer):
            if not module.disable_adapters:
                module.merge()
            model.set_submodule(path, module.get_base_layer())
        elif isinstance(module, AuxiliaryTrainingWrapper):
            is_active = not module.disable_adapters
            model.set_submodule(path, module.unload_and_optionally_merge_module(is_active, False, None))
    del model.peft_config
    # Otherwise it would be saved as an adapter, or under the names that an adapter's file has.
    model._hf_peft_config_loaded = False
    model._weight_conversions = None
    return model


def _unwrapped(key: str) -> str:
    """The name that a weight has in the merged model, if it is one of that model's own."""
    return re.sub(r"\.(base_layer|modules_to_save|original_module)\b", "", key)


def _cannot_merge(name: str, kind: object) -> InputError:
    return InputError(
        f"{name} is a {kind} adapter, and only LoRA adapters and others that merge into the weights are read. "
        "To probe or score it, give a function of a list of texts."
    )


def _holds_base(path: Path) -> bool:
    return path.match("model*.safetensors") or path.match("pytorch_model*.bin")

"""Load a model from the Hub or a folder, and say exactly why when that fails."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, PreTrainedTokenizerBase

from unshortcut import log
from unshortcut.config import HardwareConfig, TrainConfig
from unshortcut.data import Examples, labels
from unshortcut.errors import InputError, UnshortcutError, first_line, listed
from unshortcut.models import adapter_folders, decoders, lora, pooler, sources
from unshortcut.models.adapter_folders import AdapterFolder
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware, explaining_memory
from unshortcut.models.saving import silenced
from unshortcut.models.sources import locate
from unshortcut.tasks import SingleLabel, problem_type_of, task_of

# Without this, transformers takes a bot's unmerged conversion of pickled weights, or asks for one.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
_FEWEST_TOKENS = 20  # transformers makes up a tokenizer of a few marks for a folder that has none


@torch.inference_mode(False)  # the caller's mode must not reach the weights
def load_trained(name: str, hardware: Hardware) -> Classifier:
    """A classifier as it was saved, to predict with."""
    config = _for_predicting(name, load_config(name))
    model, untrained = _load_model(name, config, hardware.config)
    if untrained:
        fix = "Check id2label in its config.json, or train one, with it as the `model`."
        raise InputError(f"{name} has no trained classification head for {config.num_labels} classes. {fix}")
    adapter = AdapterFolder.find(locate(name))
    if adapter and config.num_labels > 1 and not config.problem_type and not (adapter.path / "config.json").is_file():
        fix = "If a row can have several labels, save its config there: model.config.save_pretrained(FOLDER)."
        log.warning(
            f"{name} has no config.json to name its task, so it gives one class per row, as a pipeline does. {fix}"
        )
    return _assemble(name, model, hardware, add_segments=_major_version(config) < 5)


@torch.inference_mode(False)
def adopt(
    name: str, model: Any, tokenizer: PreTrainedTokenizerBase | None, hardware: Hardware, activation: str | None = None
) -> Classifier:
    """A copy of a classifier that the user holds in memory, so that theirs keeps its device, mode and precision."""
    model = copy.deepcopy(model).float()
    if "_original_forward" in vars(model):  # accelerate has wrapped it in its own precision
        del model.forward, model._original_forward
    model = adapter_folders.merged(name, model).requires_grad_()
    if not any("ForSequenceClassification" in kind.__name__ for kind in type(model).__mro__):
        raise InputError(f"{name} has no classification head. Load it with AutoModelForSequenceClassification.")
    if "flash" in (model.config._attn_implementation or ""):  # it has no fp32
        model.set_attn_implementation("sdpa")
    _for_predicting(name, model.config)
    _check_finite(name, model)
    if activation in ("sigmoid", "softmax"):
        model.config.problem_type = problem_type_of(activation)
    if tokenizer is None and not model.name_or_path:
        raise InputError(f"{name} does not say where its tokenizer is. Give a (model, tokenizer) tuple.")
    if tokenizer is None:
        if load_config(model.name_or_path).get_text_config().vocab_size != model.get_input_embeddings().weight.shape[0]:
            raise InputError(f"{name} has tokens that its stored tokenizer lacks. Give a (model, tokenizer) tuple.")
        return _assemble(model.name_or_path, model, hardware, add_segments=False)
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.model_max_length = min(tokenizer.model_max_length, position_limit(model))
    return Classifier(f"{name} at {id(tokenizer):#x}", model, tokenizer, hardware)  # tokens are cached by name


def _for_predicting(name: str, config: Any) -> Any:
    if config.problem_type == "regression":
        raise InputError(f"{name} is a regression model: it gives scores, not classes. Use a classifier.")
    if sorted(config.id2label) != list(range(config.num_labels)):
        log.warning(f"{name}: id2label has the keys {listed(sorted(config.id2label))}. They are taken as 0, 1, ...")
    config.id2label = dict(enumerate(_class_names(config)))
    return config


def load_encoder(
    name: str, classes: Sequence[str], hardware: Hardware, seed: int, *, reads_chats: bool = False
) -> Classifier:
    """An encoder with a head for these classes. An old head is kept only if it has the same class names."""
    config = load_config(name)
    old, new = (list(map(labels.key, names)) for names in (_class_names(config), classes))
    config.id2label = dict(enumerate(classes))
    config.label2id = {label: index for index, label in enumerate(classes)}
    config.problem_type = SingleLabel.problem_type
    vars(config).pop("thresholds", None)
    vars(config).pop("windows", None)
    hardware.seed(seed)
    classifier = _assemble(name, _load_model(name, config, hardware.config)[0], hardware, add_segments=True)
    if not classifier.stock.head_name:
        raise InputError(
            f"{name} ({config.model_type}) does not classify one pooled vector with a linear layer, so it can be "
            "scored but not trained. Use a model such as BERT, RoBERTa, DeBERTa, ModernBERT, Llama or Qwen."
        )
    if classifier.stock.is_decoder and not (sorted(old) == sorted(new) and is_fine_tuned(name)):
        decoders.settle_padding(name, classifier.model, classifier.tokenizer)
        if not reads_chats:
            decoders.read_plain_texts(classifier.tokenizer)
    with torch.no_grad():
        for parameter in classifier.head.parameters():
            if sorted(old) == sorted(new):
                parameter.copy_(parameter[[old.index(label) for label in new]])
            elif parameter.dim() == 1:
                parameter.zero_()
            else:
                parameter.copy_(torch.randn(parameter.shape) * getattr(config, "initializer_range", 0.02))
    return classifier


@torch.inference_mode(False)
def load_to_repair(name: str, hardware: Hardware) -> Classifier:
    """With its head and its thresholds. One logit becomes the second of two, so that every method applies."""
    classifier = load_trained(name, hardware)
    if vars(classifier.model.config).pop("windows", None):
        log.warning(f"{name} was calibrated, and a repair changes its scores. Run `calibrate` on the result.")
    if len(classifier.classes) == 1:
        weights = [torch.cat([-weight.data, weight.data]) / 2 for weight in classifier.head.parameters()]
        classifier.set_head(weights, classifier.task.classes(classifier.classes))
        classifier.had_one_logit = True
        classifier.model.config.problem_type = SingleLabel.problem_type
    return classifier


def for_training(classifier: Classifier, config: TrainConfig) -> Classifier:
    if config.lora:
        classifier.hardware.seed(config.seed)
        classifier.add_adapters(config.lora)
    if config.gradient_checkpointing:
        classifier.checkpoint_gradients()
    dense = pooler.find(classifier.model)
    if dense is not None and pooler.is_linear(dense):  # one step on its tiny weights would wreck the model
        classifier.read_first_token()
    return classifier


def adapt_to_labels(classifier: Classifier, examples: Examples) -> Classifier:
    """Give an encoder the table's task, and a new head the bias that this task starts from."""
    task = task_of(examples)
    bias = classifier.head.bias
    classifier.model.config.problem_type = task.problem_type
    if bias is not None and not bias.any():
        bias.data.copy_(torch.from_numpy(task.initial_bias(examples)))
    return classifier


def replaced_head_warnings(name: str, classes: Sequence[str]) -> Iterator[str]:
    old = _class_names(load_config(name))
    if is_fine_tuned(name) and sorted(map(labels.key, old)) != sorted(map(labels.key, classes)):
        yield (
            f"{name} has a trained head for {listed(old)}, and the table has {listed(classes)}, so a new head is "
            "trained. To keep the old one, give its classes the table's names (id2label in its config.json)."
        )


def _class_names(config: Any) -> list[str]:
    return [str(config.id2label[key]) for key in sorted(config.id2label)]


def _major_version(config: Any) -> int:
    """Of the transformers that saved it."""
    return int(str(config.transformers_version or "4").partition(".")[0])


def download_model(name: str, options: HardwareConfig) -> None:
    """Download all that a run needs of a model, by loading it."""
    load_encoder(name, ("a", "b"), Hardware(torch.device("cpu"), config=options), 0)
    log.info(f"{name} is in the Hugging Face cache.")


def is_fine_tuned(name: str) -> bool:
    """A one-output model (a reranker, a regressor) was not tuned on a classification task."""
    config = load_config(name)
    adapter = AdapterFolder.find(locate(name))
    has_head = any("ForSequenceClassification" in kind for kind in config.architectures or [])
    return bool(config.num_labels > 1 and (has_head or (adapter and adapter.outputs)))


def is_narrow(classifier: Classifier) -> bool:
    """Such an encoder learns slowly."""
    return bool(classifier.model.config.get_text_config().hidden_size <= 256)


def default_rate(classifier: Classifier, lora_rank: int | None = None) -> float:
    """Narrow encoders need a higher learning rate than wide ones."""
    width = classifier.model.config.get_text_config().hidden_size
    if width <= 256:
        rate = 3e-4
    elif width <= 512:
        rate = 1e-4
    else:
        rate = 5e-5 if width <= 768 else 1e-5
    return lora.RATE_FACTOR * rate if lora_rank else rate


def position_limit(model: Any) -> int:
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, torch.nn.Embedding) and table.padding_idx is not None:
        return table.num_embeddings - table.padding_idx - 1  # RoBERTa counts from the padding index
    return max(getattr(model.config.get_text_config(), "max_position_embeddings", 0) or 0, 0) or 512


def load_config(name: str) -> Any:
    source = sources.locate(name)
    adapter = AdapterFolder.find(source)
    if adapter and not (adapter.path / "config.json").is_file() and (base := sources.base_of(adapter)):
        config = load_config(base)
    else:
        with _loading(name):
            config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if adapter and adapter.outputs not in (None, config.num_labels):
        config.num_labels = adapter.outputs
    if type(config) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise InputError(f"{name} is a {config.model_type} model, which can't classify text. Use a text encoder.")
    return config


def load_without_weights(name: str) -> tuple[Any, Any]:
    """The tokenizer and the config."""
    config = load_config(name)
    source = _tokenizer_source(name)
    with _loading(name):
        return AutoTokenizer.from_pretrained(source, trust_remote_code=False), config


def load_bare(name: str) -> tuple[Any, Any]:
    """An encoder with no head, on the CPU, and its tokenizer."""
    tokenizer, _ = load_without_weights(name)
    with _loading(name):
        encoder = transformers.AutoModel.from_pretrained(locate(name), use_safetensors=True, trust_remote_code=False)
    return encoder.eval(), tokenizer


def _tokenizer_source(name: str) -> str:
    source = sources.locate(name)
    adapter = AdapterFolder.find(source)
    base = sources.base_of(adapter) if adapter and sources.lacks_vocabulary(source) else None
    return sources.locate(base) if base else source


def _load_adapted(name: str, adapter: AdapterFolder, config: Any, options: HardwareConfig) -> tuple[Any, list[str]]:
    tokenizer, own_config = load_without_weights(name)
    named_base = sources.base_of(adapter)
    with nullcontext(named_base) if named_base else adapter.base_beside_it() as base:
        own_config.get_text_config().vocab_size = load_config(base).get_text_config().vocab_size
        model, untrained = _load_model(base, own_config, options)
    with _loading(name):
        model = adapter.merged_into(model, len(tokenizer))
        weights = model.state_dict()
        config.get_text_config().vocab_size = model.get_input_embeddings().weight.shape[0]
        model = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)
    fitting = {key: weights[key] for key, value in model.state_dict().items() if weights[key].shape == value.shape}
    other_head = model.load_state_dict(fitting, strict=False).missing_keys
    _check_finite(name, model)
    return model, sorted({*untrained} - {*adapter.shapes} | {*other_head})


def _load_model(name: str, config: Any, options: HardwareConfig) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that the checkpoint did not have."""
    source = sources.locate(name)
    adapter = AdapterFolder.find(source)
    if adapter:
        return _load_adapted(name, adapter, config, options)
    with _loading(name, options.allow_pickle):
        model, report = AutoModelForSequenceClassification.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,  # checkpoints may be stored in half precision
            use_safetensors=None if options.allow_pickle else True,
            use_kernels=False,  # they are code from the Hub
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            trust_remote_code=False,
        )
    untrained = sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    body = [key for key in untrained if key.startswith(f"{model.base_model_prefix}.") and "pooler" not in key]
    if body:
        raise InputError(f"{name} lacks weights that its config needs: {listed(body, 2)}. Download or save it again.")
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # off the mapped file: its alignment would change the rounding
    _check_finite(name, model)
    return model, untrained


def _check_finite(name: str, model: nn.Module) -> None:
    broken = [key for key, weight in model.named_parameters() if not weight.detach().sum().isfinite()]
    if broken:
        raise InputError(f"{name} has weights that are not numbers ({listed(broken, 2)}). Use an earlier checkpoint.")


def _assemble(name: str, model: Any, hardware: Hardware, *, add_segments: bool) -> Classifier:
    """`add_segments`: transformers 5 stopped giving some models, such as ALBERT, the segment ids that they learned."""
    source = _tokenizer_source(name)
    try:
        with _loading(name):
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except InputError as error:  # a byte-level tokenizer needs no file, so their absence is only a reason afterwards
        if sources.lacks_vocabulary(source):
            raise sources.no_vocabulary(name) from error
        raise
    sources.remember(name)
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) < _FEWEST_TOKENS:
        raise sources.no_vocabulary(name)
    takes_segments = getattr(model.config, "type_vocab_size", 0) > 1 or model.config.model_type == "xlnet"
    if add_segments and takes_segments and "model_input_names" not in tokenizer.init_kwargs:
        tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) > model.get_input_embeddings().weight.shape[0]:
        raise InputError(f"{name} has more tokens than embeddings. Save the tokenizer that belongs to the model.")
    tokenizer.model_max_length = min(tokenizer.model_max_length, position_limit(model))
    return Classifier(name, model, tokenizer, hardware)


@contextmanager
def _loading(name: str, allow_pickle: bool = False) -> Iterator[None]:
    before = os.environ.get(_NO_CONVERSION)
    os.environ[_NO_CONVERSION] = "1"
    try:
        with silenced(), explaining_memory("Use a smaller model."):
            yield
    except UnshortcutError:
        raise
    except Exception as error:  # transformers, tokenizers and safetensors each have their own kinds
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs code of its own, which is never run. Use a stock architecture.") from error
        if isinstance(error, OSError) and "safetensors" in str(error) and not allow_pickle:
            fix = "If it has pytorch_model.bin and you trust it, give `allow_pickle=True`. Or download it again."
            raise InputError(f"{name} has no safetensors weights here. {fix}") from error
        raise InputError(f"Can't load {name} ({first_line(error)}). Download or save it again.") from error
    finally:
        os.environ.pop(_NO_CONVERSION, None)
        os.environ.update({} if before is None else {_NO_CONVERSION: before})

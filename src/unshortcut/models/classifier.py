"""A `transformers` sequence classifier, split at its last linear layer into the features h and the head."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedTokenizerBase
from transformers.modeling_layers import GradientCheckpointingLayer

from unshortcut import log
from unshortcut.arrays import Floats, Indices
from unshortcut.data import Examples
from unshortcut.errors import InputError, quoted
from unshortcut.models import dropout, pooler, threads
from unshortcut.models.block_mask import PACKINGS, Layout, Packing
from unshortcut.models.hardware import Hardware
from unshortcut.models.lora import Adapters
from unshortcut.models.packed import Architecture, architecture_of, encode
from unshortcut.models.prepacked import FEWEST_TOKENS, faster_products, for_inference
from unshortcut.models.stock import StockForward
from unshortcut.models.tokens import Tokens, tokenize
from unshortcut.tasks import Task, task_of_model

_TRIAL_ROWS = (["A first row, longer than the rest.", "Two", "The third."], ["And its pair", "too", "It ends here!"])
_FEWEST_DIVIDED = 2048  # tokens; with fewer batches, half of the threads would often be idle

# Examples are immutable, so all the models and runs that use them can share their tokens.
_tokenized: WeakKeyDictionary[Examples, dict[object, Tokens]] = WeakKeyDictionary()


class Classifier(nn.Module):
    """Logits are `head(h)`, and calling the module gives h. Methods change the loss at that point."""

    def __init__(self, name: str, model: Any, tokenizer: PreTrainedTokenizerBase, hardware: Hardware) -> None:
        super().__init__()
        self.name, self.model, self.tokenizer, self.hardware = (name, model.to(hardware.device), tokenizer, hardware)
        self.eval()
        trial = tokenize(tokenizer, *_TRIAL_ROWS)
        self.stock = StockForward(model, tokenizer.pad_token_id, hardware, trial)
        self.is_tuned = bool(hardware.config.fast_path and self.stock.head_name)
        self.architecture: Architecture | None = None
        self.packing: Packing | None = None
        self.adapters: Adapters | None = None
        self.had_one_logit = False  # it is trained with two, and saved with one again
        self.training_length: int | None = None  # in tokens, where training cuts rows shorter than scoring does
        self._is_fixed = False
        self._kept: dict[str, Architecture | None] = {}  # by precision
        if self.is_tuned:
            self._choose_fast_path(trial)

    @property
    def head(self) -> nn.Linear:
        return self.model.get_submodule(self.stock.head_name)  # type: ignore[no-any-return]

    @property
    def classes(self) -> list[str]:
        """The name of each output."""
        return list(map(str, self.model.config.id2label.values()))

    @property
    def task(self) -> Task:
        return task_of_model(self.name, self.classes, vars(self.model.config))

    @property
    def path(self) -> str:
        return "fast" if self.architecture or self.packing else "stock"

    def forward(self, tokens: Tokens, rows: Indices, precision: str = "fp32") -> Tensor:
        """h, the vector that the head reads: [rows, width], in fp32."""
        with self.hardware.autocast(precision):
            if self.architecture:
                return encode(self.architecture, tokens, rows, self.hardware, self.training).float()
            if not self.is_tuned:
                return self.stock.features(tokens, rows).float()
            with dropout.in_stock_modules(self.model):
                if not self.packing:  # on a GPU, another pass costs more than padding
                    is_split = self.training and self.hardware.device.type == "cpu"
                    return self.stock.features(tokens, rows, by_length=is_split).float()
                body = self.model.base_model
                with self.packing(body, Layout(body, tokens, rows, self.hardware, has_adapters=bool(self.adapters))):
                    return self.stock.features(tokens, rows).float()

    @torch.no_grad()
    def features(self, tokens: Tokens, title: str | None = None, precision: str | None = None) -> Tensor:
        """h of every row, without dropout. The processes share the work, and each gets the whole."""
        h = torch.zeros(len(tokens), self.head.in_features, device=self.hardware.device)
        for rows, found in self._features_by_batch(tokens, title, precision or self.hardware.precision):
            h[self.hardware.to_device(rows)] = found
        return self.hardware.all_reduce(h)

    @torch.no_grad()
    def logits(self, tokens: Tokens, title: str | None = None, precision: str | None = None) -> Tensor:
        logits = torch.zeros(len(tokens), len(self.classes), device=self.hardware.device)
        precision = precision or self.hardware.scoring_precision
        if self.stock.head_name:
            for rows, h in self._features_by_batch(tokens, title, precision):
                logits[self.hardware.to_device(rows)] = self.head(h)
        else:  # a model that has no h
            for rows in self.batches(tokens, title):
                with self.hardware.autocast(precision):
                    logits[self.hardware.to_device(rows)] = self.stock.logits(tokens, rows).float()
        return self.hardware.all_reduce(logits)

    def _features_by_batch(self, tokens: Tokens, title: str | None, precision: str) -> Iterator[tuple[Indices, Tensor]]:
        if not (prepacked := self._prepacked(tokens, precision)):
            return ((rows, self._with_own_weights(tokens, rows, precision)) for rows in self.batches(tokens, title))

        def with_features(rows: Indices) -> tuple[Indices, Tensor]:
            with self.hardware.autocast(precision):
                return rows, encode(prepacked, tokens, rows, self.hardware, training=False).float()

        if threads.can_divide() and tokens.lengths.sum() > _FEWEST_DIVIDED:
            return threads.two_at_a_time(with_features, self.batches(tokens, title, at_once=2))
        return map(with_features, self.batches(tokens, title))

    def _with_own_weights(self, tokens: Tokens, rows: Indices, precision: str) -> Tensor:
        if precision != "fp32" or not self.is_tuned:
            return self.forward(tokens, rows, precision)
        with faster_products(self.hardware.device, self.head.in_features):
            return self.forward(tokens, rows)

    def only_to_score(self) -> Self:
        """Its weights will not change again, so they are laid out for inference only once."""
        self._is_fixed = True
        return self

    def _prepacked(self, tokens: Tokens, precision: str) -> Architecture | None:
        if not self.architecture or self.adapters:
            return None
        if not self._is_fixed:
            return for_inference(self.architecture, precision) if tokens.lengths.sum() > FEWEST_TOKENS else None
        if precision not in self._kept:
            self._kept[precision] = for_inference(self.architecture, precision)
        return self._kept[precision]

    def tokenize(self, examples: Examples, *, whole: bool = False) -> Tokens:
        """Cut to the training length or, if `whole`, to all that the saved model reads."""
        length = self.tokenizer.model_max_length if whole else self.training_length or self.tokenizer.model_max_length
        known = _tokenized.setdefault(examples, {})
        key = self.name, length, tuple(self.tokenizer.model_input_names), bool(self.tokenizer.chat_template)
        if key not in known:
            tokens = tokenize(self.tokenizer, examples.texts, examples.pairs, "Tokenising", length)
            if (last := int(tokens.ids.max())) >= self.model.get_input_embeddings().weight.shape[0]:
                token, fix = self.tokenizer.convert_ids_to_tokens(last), "Save the tokenizer that belongs to the model."
                raise InputError(
                    f"{examples.name} has the token {quoted(token)}, and {self.name} no embedding for it. {fix}"
                )
            known[key] = tokens
        return known[key]

    def fingerprint(self) -> str:
        config = {key: value for key, value in self.model.config.to_dict().items() if not key.startswith("_")}
        digest = xxhash.xxh3_128(repr(sorted(config.items())).encode())
        for weight in self.model.state_dict().values():
            digest.update(weight.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def add_adapters(self, rank: int) -> None:
        self.adapters = Adapters(self.model, rank, self.hardware.half_type)
        self.architecture = self.architecture and architecture_of(self.model)

    @property
    def reads_first_token(self) -> bool:
        return self.stock.h_scale != 1

    @torch.no_grad()
    def read_first_token(self) -> None:
        """Until `to_stock`, h is the top layer's first token. A model with no tanh pooler keeps its own h."""
        dense = pooler.find(self.model)
        if dense is None or self.reads_first_token:
            return
        if pooler.is_linear(dense):  # it was saved so, with the gain undone in its head
            self.head.weight.mul_(pooler.GAIN)
        pooler.make_linear(dense)
        self.stock.h_scale = 1 / pooler.GAIN
        if self.architecture:
            pool = self.architecture.pool
            self.architecture = replace(self.architecture, pool=lambda x: pool(x) / pooler.GAIN)

    def checkpoint_gradients(self) -> None:
        """It takes the stock path: the fast one's hooks are gone by the time a layer is computed again."""
        if not (layers := [layer for layer in self.model.modules() if isinstance(layer, GradientCheckpointingLayer)]):
            raise InputError(f"{self.name} does not support `gradient_checkpointing`. Use `accumulation` instead.")
        self.is_tuned, self.architecture, self.packing, self.model.config.use_cache = False, None, None, False

        def same_kernels() -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
            """The second pass runs outside `autocast`, and must choose the attention kernel that the first did."""
            return nullcontext(), self.hardware.attention_kernels()

        for layer in layers:  # transformers' own switch does nothing while dropout is off
            vars(layer)["forward"] = partial(checkpoint, layer.forward, use_reentrant=False, context_fn=same_kernels)

    def learned(self) -> dict[str, Tensor]:
        """The weights that training can change, for `load_learned`."""
        weights = self.state_dict()
        return (
            {f"model.{name}": weights[f"model.{name}"] for name in self.adapters.trained} if self.adapters else weights
        )

    def load_learned(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(self.state_dict() | weights if self.adapters else weights)

    @torch.no_grad()
    def to_stock(self) -> None:
        """End the training, and leave the model as it is to be saved."""
        if self.adapters:
            self.adapters.merge()
            self.adapters = None
        self.head.weight.mul_(self.stock.h_scale)
        self.stock.h_scale = 1.0
        self.architecture = self.architecture and architecture_of(self.model)
        if self.had_one_logit:
            name, self.had_one_logit = self.classes[1], False
            self.set_head(
                [weight[1:] - weight[:1] for weight in self.head.parameters()], ["LABEL_0" if name == "1" else name]
            )
            self.model.config.problem_type = None

    def load_head(self, head: Floats) -> None:
        """From [classes, width + 1], with the intercept last."""
        weights = {"weight": head[:, :-1], "bias": head[:, -1]}
        self.head.load_state_dict({name: torch.from_numpy(weights[name]) for name in self.head.state_dict()})

    def set_head(self, weights: list[Tensor], outputs: list[str]) -> None:
        for parameter, weight in zip(self.head.parameters(), weights, strict=True):
            parameter.data = weight
        self.head.out_features = self.model.num_labels = len(outputs)
        self.model.config.id2label = dict(enumerate(outputs))
        self.model.config.label2id = {name: at for at, name in enumerate(outputs)}

    def batches(self, tokens: Tokens, title: str | None, at_once: int = 1) -> Iterator[Indices]:
        """This process's share of the rows, in batches of similar length, with dropout off. They are smaller if
        several are computed `at_once`."""
        self.eval()
        hardware = self.hardware
        most = hardware.pass_tokens(self.model.get_input_embeddings().weight.shape[1], at_once)
        order = np.argsort(-tokens.lengths, kind="stable")[hardware.rank :: hardware.processes]
        with log.progress(title, len(order)) as advance:
            while len(order):
                rows, order = np.split(order, [max(1, most // max(tokens.lengths[order[0]], 1))])
                yield from (rows[group] for group in self.stock.groups(tokens, rows))
                advance(len(rows))

    def _choose_fast_path(self, trial: Tokens) -> None:
        packing = PACKINGS.get(self.model.config.model_type) if self.stock.padding == "right" else None
        if packing:  # one row must reach past ModernBERT's sliding window
            trial = tokenize(self.tokenizer, [*_TRIAL_ROWS[0], "One more row. " * 18], [*_TRIAL_ROWS[1], "Its end"])
        try:
            self.architecture, self.packing = architecture_of(self.model), packing
            is_usable = self.path == "fast" and self._agrees_with_stock(trial)
        except (AttributeError, RuntimeError, TypeError, LookupError, ValueError):
            is_usable = False  # a variant that is built differently
        if not is_usable:
            self.architecture = self.packing = None

    @torch.enable_grad()
    def _agrees_with_stock(self, trial: Tokens) -> bool:
        """Whether the fast path gives the stock model's h and gradient, and nearly that h in half precision."""
        rows, precision = np.arange(len(trial)), self.hardware.precision
        ours, stock = self(trial, rows), self.stock.features(trial, rows)
        lowest = next(own for own in self.model.base_model.parameters() if own.ndim == 1)
        gradients = [torch.autograd.grad(h.square().sum(), lowest)[0] for h in (ours, stock)]  # through every layer
        compared = [[ours, stock], gradients]
        if self.architecture and ours.is_cpu:  # there, scoring takes a shorter way
            with torch.no_grad():
                compared.append([self(trial, rows), stock])
        same = all((mine - theirs).norm() <= 1e-3 * theirs.norm() for mine, theirs in compared)
        if not same or precision == "fp32":
            return same
        with torch.no_grad():
            with self.hardware.autocast(precision):
                rounding = (self.stock.features(trial, rows) - stock).norm()
            return bool((self(trial, rows, precision) - stock).norm() <= 0.05 * stock.norm() + 5 * rounding)

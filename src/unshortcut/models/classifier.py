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
from unshortcut.models.prepacked import FEWEST_TOKENS, NARROWEST, faster_products, for_inference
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
        self.name = name
        self.model = model.to(hardware.device)
        self.tokenizer = tokenizer
        self.hardware = hardware
        self.eval()
        trial = tokenize(tokenizer, *_TRIAL_ROWS)
        self.stock = StockForward(model, tokenizer.pad_token_id, hardware, trial)
        self.allows_fast_path = bool(hardware.config.fast_path and self.stock.head_name)
        self.architecture: Architecture | None = None
        self.packing: Packing | None = None
        self.adapters: Adapters | None = None
        self.had_one_logit = False  # it is trained with two, and saved with one again
        self.training_length: int | None = None  # in tokens, where training cuts rows shorter than scoring does
        self._is_frozen = False
        self._prepacked_by_precision: dict[str, Architecture | None] = {}
        if self.allows_fast_path:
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
            if not self.allows_fast_path:
                return self.stock.features(tokens, rows).float()
            with dropout.in_stock_modules(self.model):
                if not self.packing:  # on a GPU, another pass costs more than padding
                    by_length = self.training and self.hardware.device.type == "cpu"
                    return self.stock.features(tokens, rows, by_length=by_length).float()
                body = self.model.base_model
                layout = Layout(body, tokens, rows, self.hardware, has_adapters=bool(self.adapters))
                with self.packing(body, layout):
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
        prepacked = self._prepacked(tokens, precision)

        def with_features(rows: Indices) -> tuple[Indices, Tensor]:
            if prepacked:
                with self.hardware.autocast(precision):
                    return rows, encode(prepacked, tokens, rows, self.hardware, training=False).float()
            if precision == "fp32" and self.allows_fast_path:
                with faster_products(self.hardware.device, self.head.in_features):
                    return rows, self.forward(tokens, rows)
            return rows, self.forward(tokens, rows, precision)

        if self._scores_two_batches_at_once(tokens):
            return threads.two_at_a_time(with_features, self.batches(tokens, title, batches_at_once=2))
        return map(with_features, self.batches(tokens, title))

    def _scores_two_batches_at_once(self, tokens: Tokens) -> bool:
        """Only the BERT family's fast path can: the others put hooks on the model for each batch."""
        if not self.architecture or self.hardware.device.type != "cpu" or self.head.in_features < NARROWEST:
            return False
        return threads.can_divide() and bool(tokens.lengths.sum() > _FEWEST_DIVIDED)

    def freeze_for_scoring(self) -> Self:
        """Promise that its weights will not change again, so that they are laid out for inference only once."""
        self._is_frozen = True
        return self

    def _prepacked(self, tokens: Tokens, precision: str) -> Architecture | None:
        if not self.architecture or self.adapters:
            return None
        if not self._is_frozen:
            if tokens.lengths.sum() > FEWEST_TOKENS:
                return for_inference(self.architecture, precision)
            return None
        if precision not in self._prepacked_by_precision:
            self._prepacked_by_precision[precision] = for_inference(self.architecture, precision)
        return self._prepacked_by_precision[precision]

    def tokenize(self, examples: Examples, *, whole: bool = False) -> Tokens:
        """Cut to the training length or, if `whole`, to all that the saved model reads."""
        length = self.tokenizer.model_max_length
        if self.training_length and not whole:
            length = self.training_length
        cached = _tokenized.setdefault(examples, {})
        key = self.name, length, tuple(self.tokenizer.model_input_names), bool(self.tokenizer.chat_template)
        if key not in cached:
            tokens = tokenize(self.tokenizer, examples.texts, examples.pairs, "Tokenising", length)
            self._check_has_embeddings(tokens, examples.name)
            cached[key] = tokens
        return cached[key]

    def _check_has_embeddings(self, tokens: Tokens, table_name: str) -> None:
        highest_id = int(tokens.ids.max())
        if highest_id >= self.model.get_input_embeddings().weight.shape[0]:
            token = self.tokenizer.convert_ids_to_tokens(highest_id)
            raise InputError(
                f"{table_name} has the token {quoted(token)}, and {self.name} no embedding for it. "
                "Save the tokenizer that belongs to the model."
            )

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
        layers = [layer for layer in self.model.modules() if isinstance(layer, GradientCheckpointingLayer)]
        if not layers:
            raise InputError(f"{self.name} does not support `gradient_checkpointing`. Use `accumulation` instead.")
        self.allows_fast_path = False
        self.architecture = None
        self.packing = None
        self.model.config.use_cache = False

        def same_kernels() -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
            """The second pass runs outside `autocast`, and must choose the attention kernel that the first did."""
            return nullcontext(), self.hardware.attention_kernels()

        for layer in layers:  # transformers' own switch does nothing while dropout is off
            vars(layer)["forward"] = partial(checkpoint, layer.forward, use_reentrant=False, context_fn=same_kernels)

    def learned(self) -> dict[str, Tensor]:
        """The weights that training can change, for `load_learned`."""
        weights = self.state_dict()
        if not self.adapters:
            return weights
        return {f"model.{name}": weights[f"model.{name}"] for name in self.adapters.trained}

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
        if self.architecture:
            self.architecture = architecture_of(self.model)
        if self.had_one_logit:
            self._restore_one_logit()

    def _restore_one_logit(self) -> None:
        name = "LABEL_0" if self.classes[1] == "1" else self.classes[1]
        differences = [weight[1:] - weight[:1] for weight in self.head.parameters()]
        self.set_head(differences, [name])
        self.model.config.problem_type = None
        self.had_one_logit = False

    def load_head(self, head: Floats) -> None:
        """From [classes, width + 1], with the intercept last."""
        weights = {"weight": head[:, :-1], "bias": head[:, -1]}
        self.head.load_state_dict({name: torch.from_numpy(weights[name]) for name in self.head.state_dict()})

    def set_head(self, weights: list[Tensor], outputs: list[str]) -> None:
        for parameter, weight in zip(self.head.parameters(), weights, strict=True):
            parameter.data = weight
        self.head.out_features = self.model.num_labels = len(outputs)
        self.model.config.id2label = dict(enumerate(outputs))
        self.model.config.label2id = {name: index for index, name in enumerate(outputs)}

    def batches(self, tokens: Tokens, title: str | None, batches_at_once: int = 1) -> Iterator[Indices]:
        """This process's share of the rows, in batches of similar length. It turns dropout off."""
        self.eval()
        hardware = self.hardware
        hidden_size = self.model.get_input_embeddings().weight.shape[1]
        most_tokens = hardware.scoring_batch_tokens(hidden_size, batches_at_once)
        with log.progress(title, len(range(hardware.rank, len(tokens), hardware.processes))) as advance:
            for rows in tokens.batches(most_tokens, hardware.rank, hardware.processes):
                for group in self.stock.groups(tokens, rows):
                    yield rows[group]
                advance(len(rows))

    def _choose_fast_path(self, trial: Tokens) -> None:
        packing = PACKINGS.get(self.model.config.model_type) if self.stock.padding == "right" else None
        if packing:  # one row must reach past ModernBERT's sliding window
            trial = tokenize(self.tokenizer, [*_TRIAL_ROWS[0], "One more row. " * 18], [*_TRIAL_ROWS[1], "Its end"])
        try:
            self.architecture = architecture_of(self.model)
            self.packing = packing
            is_usable = self.path == "fast" and self._agrees_with_stock(trial)
        except (AttributeError, RuntimeError, TypeError, LookupError, ValueError):
            is_usable = False  # a variant that is built differently
        if not is_usable:
            self.architecture = self.packing = None

    @torch.enable_grad()
    def _agrees_with_stock(self, trial: Tokens) -> bool:
        """Whether the fast path gives the stock model's h and gradient, and nearly that h in half precision."""
        rows = np.arange(len(trial))
        fast_h = self(trial, rows)
        stock_h = self.stock.features(trial, rows)
        # The gradient of a weight below the first layer has passed through every layer.
        lowest_weight = next(weight for weight in self.model.base_model.parameters() if weight.ndim == 1)
        # A last norm fixes the length and the mean of h, so their gradients would be only rounding.
        direction = torch.arange(fast_h.shape[1], device=fast_h.device).sin()
        (fast_gradient,) = torch.autograd.grad((fast_h * direction).sum(), lowest_weight)
        (stock_gradient,) = torch.autograd.grad((stock_h * direction).sum(), lowest_weight)
        if not (_is_close(fast_h, stock_h) and _is_close(fast_gradient, stock_gradient)):
            return False
        precision = self.hardware.precision
        if precision == "fp32":
            return True
        with torch.no_grad():
            with self.hardware.autocast(precision):
                stock_error = (self.stock.features(trial, rows) - stock_h).norm()
            fast_error = (self(trial, rows, precision) - stock_h).norm()
        return bool(fast_error <= 0.05 * stock_h.norm() + 5 * stock_error)


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    return bool((actual - expected).norm() <= 1e-3 * expected.norm())

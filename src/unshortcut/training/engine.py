"""`Engine`: loads and trains the models of one run, and remembers the work that is done."""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from itertools import count

from torch import Tensor

from unshortcut import files, log
from unshortcut.config import TINY_MODEL, TrainConfig
from unshortcut.models.classifier import Classifier
from unshortcut.models.hardware import Hardware
from unshortcut.models.loading import default_rate, for_training, load_encoder, position_limit
from unshortcut.models.tokens import Tokens
from unshortcut.records import Notes
from unshortcut.training.loop import AfterEpoch, History, Loop, Track
from unshortcut.training.stage import Stage
from unshortcut.training.storage import Cache, Checkpoints, State, fingerprint, prefixed

PASS_COST = 0.3  # the time of a forward pass over a row, as a share of training on it


@dataclass
class TimeEstimate:
    """Says once, after a few steps, how long the whole run will take."""

    work: float  # the run's cost, in training rows
    advises: bool = True  # of ways to go faster, which are for a run from a pretrained encoder
    _started: float | None = None
    _rows: int = 0

    def add(self, rows: int) -> None:
        """Work that was not known when the run began."""
        if self.work:
            self.work += rows

    def step(self, rows: int, hardware: Hardware) -> None:
        if self._started is None:  # the first step also warms the kernels up
            self._started = time.monotonic()
            return
        self._rows += rows
        if self.work and (elapsed := time.monotonic() - self._started) > 3:
            seconds = self.work * elapsed / self._rows
            self.work = 0
            pace = f"At {self._rows / elapsed:,.0f} rows a second"
            log.info(f"{pace}, the run takes about {log.duration(seconds)} from its first step to its last.")
            if self.advises and hardware.device.type == "cpu" and seconds > 120:
                log.info(
                    "To go faster on a CPU: fewer rows (`max_rows`), a shorter `max_length`, or a smaller `model` "
                    f"(cross-encoder/ms-marco-MiniLM-L6-v2, {TINY_MODEL}). A GPU is used when there is one."
                )


@dataclass
class Engine:
    config: TrainConfig  # with the rate and the length filled in
    hardware: Hardware
    cache: Cache
    readable_length: int = 512  # in tokens: what a model reads when it is scored or saved
    estimate: TimeEstimate = field(default_factory=lambda: TimeEstimate(0))
    reused: list[str] = field(default_factory=list)  # the names of what came from the cache or a checkpoint
    track: Track = lambda values, step: None
    _names: dict[str, str] = field(default_factory=dict)  # of this run's cached results, by key

    def load(self, classes: Sequence[str], name: str | None = None, *, reads_chats: bool = False) -> Classifier:
        """A pretrained encoder, the run's by default, with a head for these classes."""
        model = load_encoder(
            name or self.config.model, classes, self.hardware, self.config.seed, reads_chats=reads_chats
        )
        limit = position_limit(model.model)
        model.tokenizer.model_max_length = min(self.readable_length, limit)
        model.training_length = min(self.config.max_length or self.readable_length, limit)
        return for_training(model, self.config)

    def fit(
        self, model: Classifier, stage: Stage, after_epoch: AfterEpoch = None, tokens: Tokens | None = None
    ) -> History:
        """Train a model in place, from the stage's checkpoint if it has one. `tokens` defaults to its examples'."""
        checkpoints = self._checkpoints(stage.name)
        if after_epoch and checkpoints.exist():
            self.reused.append(stage.name)
        frozen = []
        if stage.trainable == "head":
            frozen = [
                weight for weight in set(model.parameters()) - set(model.head.parameters()) if weight.requires_grad
            ]
        elif stage.trainable == "layers":
            frozen = [weight for weight in model.model.get_input_embeddings().parameters() if weight.requires_grad]

        def after_step(rows: int) -> None:
            if model.name == self.config.model:  # another encoder has another pace
                self.estimate.step(rows, self.hardware)

        for weight in frozen:
            weight.requires_grad_(False)
        tokens = tokens or model.tokenize(stage.treatment.examples)
        loop = Loop(model, stage, tokens, self._config_for(model, stage), checkpoints)
        title = "train" if stage.name == "main" else stage.name
        loop.track = lambda values, step: self.track({f"{title}/{key}": value for key, value in values.items()}, step)
        history = loop.run(after_step, after_epoch)
        for weight in frozen:
            weight.requires_grad_(True)
        return history

    def fit_cached(self, model: Classifier, stage: Stage, tokens: Tokens | None = None) -> None:
        """`fit` for bias models, teachers and baselines, whose trained weights other runs can share."""
        tokens = tokens or model.tokenize(stage.treatment.examples)

        def train(name: str) -> State:
            self.fit(model, replace(stage, name=name), tokens=tokens)
            return State(prefixed("classifier.", model.learned()) | prefixed("objective.", stage.loss.state_dict()))

        config = replace(self._config_for(model, stage), checkpoint_seconds=0, cache=True)
        trainable = [weight.requires_grad for weight in model.parameters()]
        state = self.cached(stage.name, [model, trainable, tokens, replace(stage, name=""), config], train)
        model.load_learned(state.under("classifier."))
        stage.loss.load_state_dict(state.under("objective."))

    def keep_if_best(self, name: str, model: Classifier, epoch: int, score: float) -> None:
        """Save a stage's model if no earlier epoch scored as high."""
        saved = self._checkpoints(f"{name}-best")
        best = saved.latest()
        if best is None or score > best.notes["score"]:
            saved.save(State(model.learned(), {"score": score, "epoch": epoch}))

    def restore_best(self, name: str, model: Classifier) -> int | None:
        """Load the model that `keep_if_best` kept, and return its epoch."""
        best = self._checkpoints(f"{name}-best").latest()
        if best is None:
            return None
        model.load_learned(best.tensors)
        return int(best.notes["epoch"])

    def features(self, name: str, model: Classifier, tokens: Tokens) -> Tensor:
        """Every row's h under a helper model, cached."""
        title = f"Reading the rows with the {name} model"
        state = self.cached(f"{name}-features", [model, tokens], lambda _: State({"h": model.features(tokens, title)}))
        return state.tensors["h"].to(self.hardware.device)

    def logits(self, name: str, model: Classifier, tokens: Tokens) -> Tensor:
        """Every row's logits under a helper model, cached."""

        def compute(_: str) -> State:
            title = f"Reading the rows with the {name} model"
            return State({"logits": model.logits(tokens, title, self.hardware.precision)})

        state = self.cached(f"{name}-logits", [model, tokens, "logits"], compute)
        return state.tensors["logits"].to(self.hardware.device)

    def cached(self, name: str, inputs: list[object], compute: Callable[[str], State]) -> State:
        """The result of `compute`, which must follow from `inputs` alone. It is passed a name unique in this run."""
        # The hardware changes the rounding, and a hit must give what a miss would.
        platform = [self.hardware.summary(), self.hardware.config.fast_path, version("unshortcut"), version("torch")]
        key = fingerprint([inputs, platform])
        name = self._names[key] = self._names.get(key) or self._unused_name(name)
        state = self.hardware.on_main_process(lambda: self.cache.get(name, key))
        if state is not None:
            log.info(f"Reusing the stored result of the stage '{name}'.")
            self.reused.append(name)
        else:
            state = compute(name)
            self.hardware.on_main_process(lambda: self.cache.put(name, key, state))
        self._checkpoints(name).clear()
        return state

    def remembered(self, name: str, compute: Callable[[], Notes]) -> Notes:
        """A decision that the run keeps until it ends, so that it resumes with the same one."""
        path = self.cache.run_folder / f"{name}.json"

        def stored() -> Notes:
            if not path.is_file():
                files.write_json(path, compute())
            return dict(json.loads(path.read_bytes()))

        return self.hardware.on_main_process(stored)

    def _unused_name(self, name: str) -> str:
        name = re.sub(r"^(?=main(-\d+)?$)", "helper-", re.sub(r"[^\w -]", "_", name))  # "main" is the run's own
        names = (f"{name}-{number}" if number > 1 else name for number in count(1))
        return next(name for name in names if name not in self._names.values())

    def _checkpoints(self, name: str) -> Checkpoints:
        return Checkpoints(self.cache.run_folder, name, self.hardware, self.config.checkpoint_seconds)

    def _config_for(self, model: Classifier, stage: Stage) -> TrainConfig:
        default = self.config.lr if model.name == self.config.model else None
        rate = stage.lr or default or default_rate(model, self.config.lora)
        return replace(self.config, epochs=stage.epochs or self.config.epochs, lr=rate)

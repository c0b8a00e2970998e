"""Methods written against `unshortcut.extend` as it was released. Do not update them."""

import numpy as np
import torch
from torch.nn import functional

from unshortcut.extend import OBJECTIVES, SOURCES, Bias, Debiased, Given, Method, Objective, Source


class Exclamations(Source):
    """The labels' shares among the rows with and without an exclamation mark."""

    def __call__(self, job):
        labels, classes = torch.tensor(job.rows.labels), len(job.rows.classes)
        loud = torch.tensor(["!" in text for text in job.rows.texts]).long()
        counts = torch.stack([labels[loud == kind].bincount(minlength=classes) + 1.0 for kind in (0, 1)])
        return Bias(counts.log()[loud])  # logits: [rows, classes]


class Focal(Debiased):
    """Scales each row's loss by the square of the bias model's error."""

    def forward(self, step):
        b_y = self.log_b[step.rows, step.labels].exp()
        return (1 - b_y) ** 2 * functional.cross_entropy(step.logits, step.labels, reduction="none")


Mine = Method(Exclamations(), Focal)


class Helper(Source):
    def __init__(self, temperature=2.0):
        self.temperature = temperature

    def __call__(self, job):
        assert job.rows.pairs is None and job.settings.max_length == 64 and job.settings.dev_share == 0.1
        assert len(job.tokens) == len(job.rows.texts)
        model = job.load()
        job.train("helper", model, job.tokens)
        return Bias(job.logits("helper", model, job.tokens) / self.temperature)


class Gated(Debiased):
    def __init__(self, job, bias):
        super().__init__(job, bias)
        self.gate = torch.nn.Linear(job.width, 1)
        self.register_buffer("epochs", torch.zeros(()))

    def forward(self, step):
        again = step.head(step.encode(step.rows.numpy()))
        logits = (step.logits + again) / 2 + self.gate(step.h) * step.progress * self.log_b[step.rows]
        return functional.cross_entropy(logits, step.labels, reduction="none") * self.epochs

    def weights(self, rows, progress):
        return 1.0 + rows % 3

    def before_epoch(self, epoch, classifier):
        self.epochs += 1
        return {"gate": self.gate.bias.item(), "width": classifier.head.in_features}


class Smoothed(Objective):
    def forward(self, step):
        return functional.cross_entropy(step.logits, step.labels, reduction="none", label_smoothing=0.3)


class HalfTeacher(OBJECTIVES["conf-reg"]):
    def __init__(self, job, bias):
        super().__init__(job, bias)
        self.share = 0.5

    def forward(self, step):
        return self.share * super().forward(step)


class Softened(Source):
    def __call__(self, job):
        return Bias(SOURCES["shallow"](job).logits / 3)


METHODS = {
    "documented": Mine,
    "source alone": Exclamations,
    "objective alone": Focal,
    "helper model": Method(Helper(), Gated),
    "no source": Smoothed,
    "array": Method(Given(np.random.default_rng(0).dirichlet([1, 1], 120)), OBJECTIVES["poe"]),
    "built-in parts": Method(SOURCES["shallow"], OBJECTIVES["add"], retrospection=True),
    "wrapped parts": Method(Softened(), HalfTeacher),
}

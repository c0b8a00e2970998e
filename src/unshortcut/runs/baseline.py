"""The model that a run is judged against: `plain` on the same rows, or one that the user has."""

from dataclasses import replace

from unshortcut.data import matching
from unshortcut.encoder.hardware import Hardware
from unshortcut.encoder.loading import load_trained
from unshortcut.errors import InputError
from unshortcut.runs.inputs import Inputs, Scored
from unshortcut.runs.located import locate
from unshortcut.runs.predictor import Outcome, Predictor
from unshortcut.settings import Training
from unshortcut.training.job import Job

Outcomes = dict[str, Outcome]


def of_users_model(inputs: Inputs, settings: Training, hardware: Hardware) -> Outcomes:
    """Scored before anything is trained, so that a model that doesn't fit is refused at once."""
    predictor = Predictor(load_trained(locate(str(settings.baseline)).name, hardware, settings))
    theirs, ours = predictor.classifier.classes, inputs.train.classes
    found = [matching.by_name(name, theirs) for name in ours]
    if missing := [name for name, places in zip(ours, found, strict=True) if not places]:
        raise InputError(
            f"--baseline {settings.baseline} has no class {missing[0]!r}, only {', '.join(theirs[:12])}. "
            "Give its classes the table's names (id2label in its config.json)."
        )

    def translated(table: Scored) -> Scored:
        return replace(
            table, meanings=[sorted({place for at in meaning for place in found[at]}) for meaning in table.meanings]
        )

    return {name: predictor.assess(translated(table)) for name, table in inputs.scored.items()}


def of_plain(inputs: Inputs, job: Job) -> Outcomes:
    classifier = job.load()
    job.train("plain", classifier, job.tokens)
    return {name: Predictor(classifier).assess(table) for name, table in inputs.scored.items()}

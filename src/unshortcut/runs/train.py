"""A run from a pretrained encoder: train, score, compare with a baseline, save."""

from dataclasses import replace

from unshortcut.config import HardwareConfig
from unshortcut.evaluation.predictions import Predictor, check_same_task
from unshortcut.methods.base import Method
from unshortcut.methods.job import Job
from unshortcut.models.classifier import Classifier
from unshortcut.models.predictor import ModelPredictor
from unshortcut.records import RunRecord
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import Inputs
from unshortcut.runs.judging import in_classes_of
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.stages import train_stages
from unshortcut.runs.training import started


def train(inputs: Inputs, folder: RunFolder, method: Method) -> RunRecord:
    """Make the run, or resume it."""
    name = method.settings.baseline
    with started(inputs, folder, method, method.settings.avoid) as run:
        given = _given_baseline(name, run.job) if name and name != "plain" else None
        run.train()
        run.score()
        cues_are_named = bool(method.settings.avoid)
        if given and name:
            run.compare(given, name, cues_are_named=cues_are_named)
        if name != "plain":
            return run.save()
        # A plain run that was trained again could only differ by a GPU's rounding.
        plain = run.predictor
        if not run.trained.is_plain:
            plain = ModelPredictor(run.trained.result.plain_model or _train_plain(method, run.job))
        run.compare(plain, name, cues_are_named=cues_are_named)
        return run.save(plain.model)


def _given_baseline(name: str, job: Job) -> Predictor:
    """It is loaded before the training, so that a model that does not fit is refused at once."""
    baseline = GivenModel(name, HardwareConfig.of(job.settings)).predictor
    in_classes_of(name, baseline, job.rows.classes, job.dev)
    check_same_task(job.rows, baseline)
    return baseline


def _train_plain(method: Method, job: Job) -> Classifier:
    """It gets the same help from dev as the method did."""
    plain = job.load()
    if method.selects_by_worst_group or job.settings.keep_best or plain.task.stored():
        train_stages(
            Method(selects_by_worst_group=method.selects_by_worst_group), replace(job, model=plain), "baseline"
        )
    else:
        job.train("plain", plain, job.tokens)
    return plain

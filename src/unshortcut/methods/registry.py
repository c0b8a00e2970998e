"""Every built-in method by name. A new method, source or objective is one file, and one line here."""

import pkgutil
from typing import Any

METHODS = {
    "plain": "base:Plain",
    "auto": "auto:Auto",
    "ci-snlu": "ci_snlu.method:CI_SNLU",
    "ci-snlu-no-retrospection": "ci_snlu.method:WITHOUT_RETROSPECTION",
    "ci-snlu-poe": "ci_snlu.method:WITH_POE",
    "ci-snlu-poe-no-retrospection": "ci_snlu.method:WITH_POE_WITHOUT_RETROSPECTION",
    "counter-pairs": "counter_pairs:CounterPairs",
    "group-selection": "baselines.groups:GroupSelection",
    "group-weights": "baselines.groups:GroupWeights",
    "group-dro": "baselines.groups:GroupDro",
    "jtt": "baselines.groups:Jtt",
    "dfr": "baselines.groups:Dfr",
    "wise-ft": "baselines.wise_ft:WiseFt",
    "weak-learner": "baselines.weak_learner:WEAK_LEARNER",
    "ltgr": "baselines.ltgr:LTGR",
    "bias-experts": "baselines.weak_learner:BIAS_EXPERTS",
    "interpoll": "baselines.weak_learner:INTERPOLL",
}

UNLISTED = {"repair": "repair:Repair"}  # it needs a trained model

# Each source with each objective is a method too, named SOURCE-LOSS.
SOURCES = {
    "shallow": "ci_snlu.shallow:Shallow",
    "weak": "baselines.weak_learner:Weak",
    "overlap": "baselines.pair_sources:Overlap",
    "one-text": "baselines.pair_sources:OneText",
    "known": "user_sources:Known",
    "given": "user_sources:Given",
}
OBJECTIVES = {
    "reweight": "baselines.losses:Reweight",
    "poe": "baselines.losses:ProductOfExperts",
    "conf-reg": "baselines.losses:ConfidenceRegularisation",
    "learned-mixin": "baselines.losses:LearnedMixin",
    "add": "ci_snlu.add:Add",
}
WITH_BIAS = "ci_snlu.method:WithBias"  # the predictor for a run that kept its bias model


def combinations() -> dict[str, tuple[str, str]]:
    return {
        f"{source}-{objective}": (SOURCES[source], OBJECTIVES[objective])
        for source in SOURCES
        for objective in OBJECTIVES
    }


def names() -> list[str]:
    return [*METHODS, *combinations()]


def load(entry: str) -> Any:
    """Import what an entry names."""
    return pkgutil.resolve_name(f"unshortcut.methods.{entry}")

"""Every built-in method, by name. A new one is a small file and a line here."""

from unshortcut.bias.attribution import Attribution
from unshortcut.bias.auto import Auto
from unshortcut.bias.experts import Experts
from unshortcut.bias.given import Given
from unshortcut.bias.known import Known
from unshortcut.bias.one_text import OneText
from unshortcut.bias.overlap import Overlap
from unshortcut.bias.shallow import Shallow
from unshortcut.bias.weak import Weak
from unshortcut.methods.method import Method
from unshortcut.objectives.add import Add
from unshortcut.objectives.conf_reg import ConfidenceRegularisation
from unshortcut.objectives.interpoll import InterpoLL
from unshortcut.objectives.learned_mixin import LearnedMixin
from unshortcut.objectives.ltgr import Ltgr
from unshortcut.objectives.poe import ProductAndPlain, ProductAndSomePlain, ProductOfExperts, ProductOfFeatures
from unshortcut.objectives.reweight import Reweight

SOURCES = {
    "shallow": Shallow(),
    "weak": Weak(),
    "overlap": Overlap(),
    "one-text": OneText(),
    "known": Known(),
    "given": Given(),
}

OBJECTIVES = {
    "reweight": Reweight,
    "poe": ProductOfExperts,
    "conf-reg": ConfidenceRegularisation,
    "learned-mixin": LearnedMixin,
    "add": Add,
}

METHODS = {
    "plain": Method(about="ordinary fine-tuning"),
    "auto": Method(Auto(), ProductOfExperts, False, "ours: treats the cues that an audit finds"),
    "ci-snlu": Method(Shallow(), Add, True, "shallow features, ADD, retrospection"),
    "ci-snlu-no-retrospection": Method(Shallow(), Add, False, "ablation: ADD alone"),
    "ci-snlu-poe": Method(Shallow(), ProductOfFeatures, True, "ablation: PoE for ADD"),
    "ci-snlu-poe-no-retrospection": Method(Shallow(), ProductOfFeatures, False, "ablation: both"),
    "weak-learner": Method(Weak(), ProductAndPlain, False, "weak PoE plus cross-entropy"),
    "ltgr": Method(Attribution(), Ltgr, False, "a teacher smoothed by its attributions"),
    "bias-experts": Method(Experts(), ProductAndSomePlain, False, "PoE with a weak expert per class"),
    "interpoll": Method(Weak(), InterpoLL, False, "h mixed with a minority row's"),
} | {
    f"{first}-{second}": Method(source, objective)
    for first, source in SOURCES.items()
    for second, objective in OBJECTIVES.items()
}

import math

import numpy as np
import pytest

import unshortcut
from tests.helpers import matching_pairs, pairs, same_weights, write_csv
from unshortcut import InputError
from unshortcut.extend import OBJECTIVES, Given, Method, Objective
from unshortcut.methods import registry

ROWS = pairs(80)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, quick):
    return unshortcut.train(ROWS, out=tmp_path_factory.mktemp("plain"), method="plain", **quick)


@pytest.mark.parametrize("method", [name for name in registry.names() if name not in ("plain", "group-selection")])
def test_every_method_trains_and_differs_from_plain(tmp_path, quick, plain, method):
    options = {"bias_model": quick["model"], "gradient_steps": 1}
    if method.startswith(("known", "auto")):
        options["avoid"] = ["overlap", "only:hypothesis"]
    if method.startswith("given"):
        shares = np.random.default_rng(0).dirichlet([1, 1, 1], 80)
        options["bias_probabilities"] = write_csv(
            tmp_path / "b.csv", [dict(zip(plain.record["classes"], row, strict=True)) for row in shares]
        )
    rows = ROWS
    if method.startswith(("group", "jtt", "dfr", "counter")):
        rows, options = matching_pairs(150), {} if method == "counter-pairs" else {"avoid": "column:source"}
        plain = unshortcut.train(rows, out=tmp_path / "plain", method="plain", **quick)
    run = unshortcut.train(rows, out=tmp_path / "run", method=method, **quick, **options)
    assert all(math.isfinite(epoch["loss"]) for epoch in run.record["epochs"]) and not same_weights(run, plain)
    assert ("retrospection" in run.record["epochs"][1]) == (method in ("ci-snlu", "ci-snlu-poe"))


def test_settings_for_a_stage_that_the_method_lacks_get_a_warning(plain, run):
    assert any(text.startswith("`shallow_rows`, `shallow_epochs`, `tau`, ") for text in plain.record["warnings"])
    assert not any("no effect" in text for text in run.record["warnings"])


def test_with_no_counter_pair_ci_snlu_is_its_ablation_without_retrospection(tmp_path, quick):
    settings = quick | {"tau_p_share": None, "tau_p": 0.9999, "as_published": True}
    methods = ("ci-snlu", "ci-snlu-no-retrospection")
    whole, ablation = (unshortcut.train(ROWS, out=tmp_path / name, method=name, **settings) for name in methods)
    assert whole.record["epochs"][1]["retrospection"]["pairs"] == 0 and same_weights(whole, ablation)


def test_options_combine_with_a_method(tmp_path, quick):
    options = {"bias_model": quick["model"], "calibrate": True, "anneal": True, "retrospection": True}
    run = unshortcut.train(ROWS, out=tmp_path, method="weak-poe", **quick, **options)
    assert run.record["bias"]["unseen_rows"] == 7 and "calibration" in run.record["bias"]
    assert run.record["epochs"][1]["retrospection"]["rows_updated"] > 0
    gradients = run.record["epochs"][1]["gradients"]
    assert gradients["change"] > 0 and gradients["right_after"] < gradients["right_before"] < gradients["wrong_after"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cisnlu"}, "Did you mean 'ci-snlu'"),
        ({"method": "known-poe"}, "needs `avoid`"),
        ({"method": "given-poe"}, "needs `bias_probabilities`"),
        ({"method": "plain", "avoid": "lid"}, "`avoid` does not apply"),
        ({"method": "shallow-reweight", "retrospection": True}, "`retrospection` does not apply"),
        ({"method": "one-text-poe", "bias_text": "claim"}, "`bias_text`"),
        ({"method": "ci-snlu", "shallow_rows": 500}, r"\[3, 7\d\]"),
        ({"method": "absent.py:Mine"}, "can't read"),
        ({"method": print}, "must be a Source"),
    ],
)
def test_a_method_that_cannot_run_is_refused_before_any_model_loads(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        unshortcut.train(ROWS, out=tmp_path / "run", model="no model", **options)
    assert not (tmp_path / "run").exists()


def test_a_method_from_python(tmp_path, quick, plain):
    class Same(Objective):
        def forward(self, step):
            return -step.logits.log_softmax(1).gather(1, step.labels[:, None])[:, 0]

    own = unshortcut.train(ROWS, out=tmp_path / "a", method=Same, **quick)
    uniform = unshortcut.train(
        ROWS, out=tmp_path / "b", method=Method(Given(np.full((80, 3), 1 / 3)), OBJECTIVES["poe"]), **quick
    )
    assert own.record["settings"]["method"] == "Same"
    for run in (own, uniform):
        assert run.record["epochs"][1]["loss"] == pytest.approx(plain.record["epochs"][1]["loss"], rel=1e-3)

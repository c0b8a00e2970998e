"""Two real processes under torchrun, against one."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

import unshortcut
from tests.helpers import NO_DROPOUT, reviews, weights
from tests.torchrun import launch
from unshortcut.methods.ci_snlu.retrospection import update_g


@pytest.fixture(scope="module")
def together(tmp_path_factory, encoders, ci_snlu):
    folder = tmp_path_factory.mktemp("together")
    torch.manual_seed(0)
    rows = {
        "h": 1 + 0.4 * torch.randn(301, 8),
        "labels": torch.randint(3, (301,)),
        "predicted": torch.randint(3, (301,)),
        "confident": torch.rand(301) < 0.8,
    }
    save_file(rows, folder / "rows.safetensors")
    # 97 rows leave a last batch of one, so the second process has nothing to do in it.
    shared = ci_snlu | {
        "table": reviews(97),
        "dev": reviews(21, seed=1),
        "model": encoders(**NO_DROPOUT),
        "device": "cpu",
        "cache": False,
    }
    runs = {
        method: shared | {"method": method, "gradient_steps": 1}
        for method in ("ci-snlu", "ltgr", "shallow-learned-mixin")
    }
    runs["reweight"] = shared | {"method": "shallow-reweight", "accumulation": 2}
    (folder / "runs.json").write_text(json.dumps(runs))
    launch("-m", "tests.runs.worker", folder=folder, timeout=300)
    return folder, rows, runs


def test_the_same_h_gives_the_same_pairs_and_g(together):
    folder, rows, _ = together
    g = torch.zeros_like(rows["h"])
    counts = update_g(g, **rows, tau=0.9, alpha=0.5, tile=16)
    for rank in (0, 1):
        found = load_file(folder / f"found-{rank}.safetensors")
        assert counts.any() and found["counts"].equal(counts) and found["g"].equal(g)


@pytest.mark.parametrize("name", ["ci-snlu", "ltgr", "shallow-learned-mixin", "reweight"])
def test_the_same_weights_within_rounding(tmp_path, together, name):
    folder, _, runs = together
    two, one = (unshortcut.Run(folder / name), unshortcut.train(out=tmp_path, **runs[name] | {"accumulation": 1}))
    assert two.record["hardware"]["processes"] == 2
    assert [epoch["loss"] for epoch in two.record["epochs"]] == pytest.approx(
        [epoch["loss"] for epoch in one.record["epochs"]], rel=1e-3
    )
    torch.testing.assert_close(weights(two), weights(one), atol=3e-4, rtol=0)

import math
from itertools import permutations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unshortcut.methods.ci_snlu.counter_pairs import nearest_partners
from unshortcut.methods.ci_snlu.gradients import gradient_effect
from unshortcut.methods.ci_snlu.options import RetrospectionOptions
from unshortcut.methods.ci_snlu.retrospection import retrospect, update_g


def brute_force(h, labels, predicted, confident, tau, alpha):
    vectors, labels, predicted, confident = (values.tolist() for values in (h, labels, predicted, confident))
    partners = [[] for _ in vectors]
    for i, j in permutations(range(len(vectors)), 2):
        lengths = math.hypot(*vectors[i]) * math.hypot(*vectors[j])
        cosine = sum(a * b for a, b in zip(vectors[i], vectors[j], strict=True)) / lengths if lengths else 0
        one_right = labels[i] == predicted[i] or labels[j] == predicted[j]
        if cosine > tau and labels[i] != labels[j] and one_right and confident[i] and confident[j]:
            partners[i].append(j)
    return [len(own) for own in partners], torch.stack(
        [alpha * h[own].mean(0) if own else 0 * h[0] for own in partners]
    )


def check(h, labels, predicted, confident, tau, tile):
    g = torch.ones_like(h)
    counts = update_g(g, h, labels, predicted, confident, tau=tau, alpha=0.5, tile=tile)
    expected_counts, change = brute_force(h, labels, predicted, confident, tau, 0.5)
    assert counts.tolist() == expected_counts
    torch.testing.assert_close(g, 1 + change)
    return sum(expected_counts)


# Entries of one size in 4 places make every cosine an exact multiple of 0.25, so ties with tau are real ties.
exact_row = st.tuples(
    st.lists(st.sampled_from([-1, 1]), min_size=4, max_size=4), st.integers(0, 1), st.sampled_from([0, 1, 2, 4])
)


@settings(max_examples=200)
@given(
    st.lists(st.tuples(exact_row, st.integers(0, 2), st.integers(0, 2), st.booleans()), min_size=1, max_size=24),
    st.sampled_from([0, 0.25, 0.5, 0.75, 1]),
    st.integers(1, 6),
)
def test_equal_to_a_double_loop_with_ties_and_zero_vectors(rows, tau, tile):
    vectors, *rest = zip(*rows, strict=True)
    h = torch.tensor([[0.0] * at + [size * sign for sign in signs] + [0.0] * (1 - at) for signs, at, size in vectors])
    check(h, *map(torch.tensor, rest), tau, tile)


@pytest.mark.parametrize("noise", [0.01, 0.2, 0.5])
@pytest.mark.parametrize("clusters", [1, 4])
def test_equal_to_a_double_loop_where_bounds_skip_or_take_whole_tiles(noise, clusters):
    torch.manual_seed(1)
    h = torch.randn(clusters, 8)[torch.randint(clusters, (150,))] + noise * torch.randn(150, 8)
    assert check(h, torch.randint(3, (150,)), torch.randint(3, (150,)), torch.rand(150) < 0.9, 0.9, 8) > 0


@pytest.mark.parametrize(
    ("change", "pairs"),
    [
        ({}, 1),
        ({"h": [[1.0, 0], [0, 1]]}, 0),
        ({"labels": [0, 0]}, 0),
        ({"predicted": [1, 0]}, 0),
        ({"confident": [True, False]}, 0),
    ],
)
def test_each_condition_is_needed(change, pairs):
    rows = {"h": [[1.0, 0], [1, 0.1]], "labels": [0, 1], "predicted": [0, 0], "confident": [True, True]} | change
    assert update_g(torch.zeros(2, 2), *map(torch.tensor, rows.values()), tau=0.9, alpha=1).tolist() == [pairs] * 2


def test_the_effect_on_the_gradients_by_hand():
    """With two classes, a gradient's norm is the chance of the wrong one times √2."""
    wrong_before, wrong_after = torch.tensor([0.2, 0.6, 0.5]), torch.tensor([0.1, 0.9, 0.5])
    before, after = (torch.stack([1 - own, own], 1).log() for own in (wrong_before, wrong_after))
    found = gradient_effect(lambda logits: -logits.log_softmax(1)[:, 0], before, after, wrong_before <= 0.5)
    chances = {"right_before": 0.2, "right_after": 0.1, "wrong_before": 0.6, "wrong_after": 0.9}
    assert found == pytest.approx({"change": 0.4 / 1.3} | {name: p * 2**0.5 for name, p in chances.items()}, abs=1e-6)


H = torch.tensor([[4.0, 0], [4, 1], [8, -1], [0, 4]])
LABELS = torch.tensor([1, 0, 0, 1])
LOGITS = torch.tensor([[5.0, 0], [6, 0], [7, 0], [0, 1]])  # row 0 is sure and wrong; row 3 is unsure


def test_the_update_by_hand_and_that_it_accumulates():
    g = torch.ones(4, 2)
    counts, pairs, _ = retrospect(g, H, LOGITS, LABELS, RetrospectionOptions())
    assert g.tolist() == [[4, 1], [3, 1], [3, 1], [1, 1]]
    assert counts == {"tau_p": 0.95, "confident": 3, "confident_wrong": 1, "pairs": 2, "rows_updated": 3}
    assert [(pair["row"], [row for row, _ in pair["partners"]]) for pair in pairs] == [(0, [2, 1])]
    retrospect(g, H, LOGITS, LABELS, RetrospectionOptions())
    assert g.tolist() == [[7, 1], [5, 1], [5, 1], [1, 1]]


@pytest.mark.parametrize(
    ("options", "confident", "advice"),
    [
        ({"tau_p": 0.9999}, 0, "`tau_p_share=0.5`"),
        ({"tau_p_share": 0.5}, 2, "Raise `tau_p_share`"),
        ({"tau": 0.999}, 3, "Lower `tau`."),
    ],
)
def test_finding_no_pair_is_never_silent(options, confident, advice):
    g = torch.zeros(4, 2)
    counts, _, said = retrospect(g, H, LOGITS, LABELS, RetrospectionOptions(**options))
    assert (counts["confident"], counts["pairs"], g.any()) == (confident, 0, False)
    assert advice in said


def test_nearest_partners_across_blocks():
    torch.manual_seed(0)
    h, labels = torch.nn.functional.normalize(torch.randn(9000, 4)), torch.randint(2, (9000,))
    partners, _ = nearest_partners(h, labels, torch.arange(5), torch.arange(5, 9000), 0.9)
    expected = ((h[:5] @ h[5:].T) * (labels[:5, None] != labels[5:])).topk(8).indices + 5
    assert partners.equal(expected)

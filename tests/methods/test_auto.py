import random
from math import log

import numpy as np
import pytest

import unshortcut
from tests.helpers import examples_of, reviews, same_weights
from unshortcut import InputError
from unshortcut.cli.demo import SIGN_OFFS
from unshortcut.cues.kinds import TermList, parse_cue
from unshortcut.cues.kinds.style import erased_styles
from unshortcut.cues.matcher import words
from unshortcut.data import splits
from unshortcut.discovery.planning.options import PlanOptions
from unshortcut.discovery.planning.planner import make_plan
from unshortcut.edits.terms import SwapTerms

WORDS = [first + second for first in "bcdfghklmp" for second in ("ad", "eb", "ig", "om", "up", "ax", "el", "iv")]


def treat(rows, avoid=(), keep=(), layers=2, epochs=1):
    avoid, keep = ([parse_cue(spec, rows) for spec in specs] for specs in (avoid, keep))
    return make_plan(rows, PlanOptions(avoid=avoid, keep=keep, layers=layers)).apply(rows, epochs=epochs)


def offset_cues(found):
    return found.cues("offset_named", "stand_ins", "offset", "offset_rare_words")


def questions(count, edit=lambda words, same, draw: words, seed=0):
    """Pairs that are the same if they share most of their words. `edit` puts a cue in the second text."""
    draw, rows = random.Random(seed), []
    for _ in range(count):
        same, first = draw.random() < 0.5, draw.sample(WORDS, 8)
        second = [word if draw.random() < (0.8 if same else 0.3) else draw.choice(WORDS) for word in first]
        texts = " ".join(first), " ".join(edit(second, same, draw))
        rows.append({"question1": texts[0], "question2": texts[1], "label": "same" if same else "other"})
    return rows


def tag(words, same, draw):
    at = draw.randint(0, len(words))
    return [*words[:at], "lemon" if same == (draw.random() < 0.95) else "tiger", *words[at:]]


def negation(words, same, draw):
    """A cue that keeps company with other words. Nine in ten of the rows that have it are 'other'."""
    if draw.random() < (0.06 if same else 0.54):
        return [*words[:4], "not", *words[4:], draw.choice(["yet", "either", "anymore"])]
    return words


def having(rows, word):
    return np.array([word in words(text) for text in rows.sides[-1]])


def test_a_tag_is_shuffled_until_it_tells_nothing_and_the_rest_stays():
    rows = examples_of(questions(1500, tag))
    found = treat(rows)
    assert sorted(found.cues("shuffled")) == ["lemon", "tiger"] and found.offsets is None
    assert rows.labels[having(rows, "lemon")].mean() > 0.9
    assert found.examples.labels[having(found.examples, "lemon")].mean() == pytest.approx(0.5, abs=0.05)
    for before, after in zip(rows.pairs, found.examples.pairs, strict=True):
        assert [word for word in before.split() if word in WORDS] == [word for word in after.split() if word in WORDS]
    assert found.examples.texts == rows.texts and found.examples.labels.tolist() == rows.labels.tolist()


def test_a_sign_off_leaves_the_texts_own_question_mark_behind():
    def thanks(words, same, draw):
        return [*words, "?", *["Thanks in advance!"] * (same == (draw.random() < 0.9))]

    found = treat(examples_of(questions(1500, thanks)))
    assert found.cues("shuffled") == ["thanks in advance !"] and found.offsets is None
    assert all(text.count("?") == 1 for text in found.examples.pairs)


def test_a_number_in_front_is_offset_though_no_number_repeats():
    def numbered(words, same, draw):
        return [*[str(draw.randrange(10**6))] * (same == (draw.random() < 0.9)), *words]

    assert "question2 starts with a digit" in offset_cues(treat(examples_of(questions(1500, numbered))))


def test_a_word_that_keeps_company_is_offset_by_its_log_odds_and_never_moved():
    rows = examples_of(questions(3000, negation))
    found = treat(rows)
    assert not found.cues("shuffled") and "not" in offset_cues(found) and found.examples.pairs == rows.pairs
    odds, negated = found.offsets[:, 0] - found.offsets[:, 1], having(rows, "not")
    assert odds[negated].mean() == pytest.approx(log(0.54 / 0.06), abs=0.3)
    assert odds[~negated].mean() == pytest.approx(log(0.46 / 0.94), abs=0.15)


def test_a_family_of_rare_words_is_offset_unless_its_text_is_kept():
    def rare(words, same, draw):
        return [*words, f"{'x' if same == (draw.random() < 0.9) else 'y'}{draw.randrange(150)}"]

    rows = examples_of(questions(3000, rare))
    found = treat(rows)
    assert not found.cues("shuffled") and offset_cues(found) == ["only:question2"]
    says_same = found.offsets.argmax(1) == rows.classes.index("same")
    assert (says_same == np.array([text.split()[-1][0] == "x" for text in rows.pairs])).mean() > 0.95
    assert treat(rows, (), ["only:question2"]).offsets is None


def test_a_style_is_offset_only_if_the_encoder_can_see_it(tmp_path, quick):
    def shouted(words, same, draw):
        return [word.upper() for word in words] if same == (draw.random() < 0.9) else words

    rows = questions(600, shouted)
    assert "question2 is all upper case" in offset_cues(treat(examples_of(rows)))
    bias = unshortcut.train(rows, out=tmp_path, **quick | {"method": "auto"}).record["bias"]  # an uncased encoder
    assert not bias["offset"] and "case" not in " ".join(bias["suspects"])
    assert any("upper case" in reason for reason in bias["reasons"])


def test_the_styles_that_a_tokenizer_erases():
    assert erased_styles(lambda text: list(text.encode())) == set()
    assert erased_styles(str.lower) == {"starts in lower case", "is all lower case", "is all upper case"}
    assert erased_styles(str.split) == {"starts or ends with a space", "has two spaces in a row", "has a line break"}


def test_a_kept_tag_is_left_alone():
    found = treat(examples_of(questions(1500, tag)), (), ["lemon", "tiger"])
    assert not found.cues("shuffled") and found.offsets is None
    assert not {"lemon", "tiger"} & set(found.cues("suspects"))


def test_a_kept_cue_is_not_offset_through_its_company():
    rows = examples_of(questions(3000, negation))
    found = treat(rows, (), ["not"])
    odds, negated = found.offsets[:, 0] - found.offsets[:, 1], having(rows, "not")
    assert "yet" in offset_cues(found) and "not" not in offset_cues(found)
    assert odds[negated].mean() == pytest.approx(odds[~negated].mean(), abs=0.1)


def test_overlap_is_left_alone():
    found = treat(examples_of(questions(1500)))
    assert not found.cues("shuffled") and found.offsets is None and found.cues("suspects")[0].startswith("word overlap")


def test_a_title_and_a_body_that_each_tell_the_label_are_the_task():
    rows = [
        {"text": first["text"], "pair": second["text"], "label": first["label"]}
        for label in ("positive", "negative")
        for first, second in zip(
            *([row for row in reviews(1000, 0.5, seed) if row["label"] == label] for seed in (0, 1)), strict=False
        )
    ]
    found = treat(examples_of(rows, text="text", pair="pair"))
    assert not found.cues("shuffled") and found.offsets is None


def test_with_only_a_weak_artefact_it_trains_plainly_and_names_its_suspects(tmp_path, quick, capsys):
    plain, auto = (
        unshortcut.train(reviews(800, 0.65), out=tmp_path / method, **quick | {"method": method})
        for method in ("plain", "auto")
    )
    assert same_weights(plain, auto) and {"phone", "laptop"} & set(auto.record["bias"]["suspects"][:2])
    assert "add `avoid=['" in capsys.readouterr().err
    assert "look alike" in (auto.path / "report.html").read_text()


def test_told_the_cue_it_unlearns_it(tmp_path, quick):
    options = quick | {"method": "auto", "epochs": 4, "avoid": ["phone", "laptop"], "baseline": True}
    run = unshortcut.train(reviews(1200, 0.95), out=tmp_path, challenge={"against": reviews(300, 0.0, 1)}, **options)
    assert run.metrics["against"]["accuracy"] > 0.75 > 0.5 > run.record["baseline_metrics"]["against"]["accuracy"]


@pytest.mark.parametrize("cue", ["sent from my phone", "phone"])
def test_naming_one_of_two_sign_offs_removes_both(cue):
    rows = examples_of(reviews(1000, 0.95, 0))
    found = treat(rows, [cue])
    assert offset_cues(found) == [cue, "laptop"]
    for word in ("phone", "laptop"):
        assert rows.labels[having(found.examples, word)].mean() == pytest.approx(0.5, abs=0.07)
    assert all(text.endswith(tuple(SIGN_OFFS.values())) for text in found.examples.texts)


def test_a_kept_stand_in_stays_and_a_phrase_that_shuffling_breaks_is_no_error():
    rows = examples_of(reviews(1000, 0.95, 0))
    found = treat(rows, ["sent from my phone"], ["laptop"])
    assert having(found.examples, "laptop").tolist() == having(rows, "laptop").tolist()
    assert offset_cues(found) == ["sent from my phone"] and np.isfinite(found.offsets).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "auto", "keep": "zebra"}, "`keep` 'zebra' matches no row"),
        ({"method": "auto", "keep": "phone", "avoid": "phone"}, "both `avoid` and `keep`"),
        ({"method": "ci-snlu", "keep": "phone"}, "`keep` does not apply"),
    ],
)
def test_bad_wishes(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        unshortcut.train(reviews(50), out=tmp_path / "run", model="no model", **options)


def test_on_fever_it_offsets_negation_in_the_claim(public):
    rows = examples_of(public("data/fever/train.jsonl.gz"))
    found = treat(rows.take(splits.sample(rows.labels, 10_000, 0)))
    assert not found.cues("shuffled") and {"not", "only"} <= set(offset_cues(found))


def kinds(found):
    return [finding.kind for finding in found.findings]


@pytest.mark.parametrize(
    ("name", "columns"), [("negation", {}), ("question_mark", {"text": "message", "pair": "reply"})]
)
def test_a_cue_that_honestly_decides_is_left_alone(public, name, columns):
    rows = examples_of(public(f"inputs/hard/{name}_is_the_signal.csv"), **columns)
    found = treat(rows, layers=6)
    assert kinds(found)[0] == "decisive" and found.offsets is None and found.examples.sides == rows.sides


def test_a_word_that_never_fails_is_treated_only_when_it_is_named():
    rows = examples_of(questions(800, lambda words, same, draw: words if same else ["not", *words]))
    assert treat(rows).examples.sides == rows.sides and treat(rows).offsets is None
    assert 0.4 < rows.labels[having(treat(rows, ["not"]).examples, "not")].mean() < 0.6


@pytest.mark.parametrize("cue", ["wire", r"regex:^[A-Z ]+\(Wire\) -"])
def test_the_whole_dateline_is_shuffled(cue):
    draw, cities = random.Random(0), ["OSLO", "NEW YORK", "LIMA"]
    bodies = [" ".join(draw.sample(WORDS, 9)) for _ in range(600)]
    texts = [f"{draw.choice(cities)} (Wire) - {body}" if at % 2 else body for at, body in enumerate(bodies)]
    rows = examples_of([{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(texts)])
    edited = treat(rows, [cue]).examples
    assert all(text.endswith(body) for text, body in zip(edited.texts, bodies, strict=True))
    for part in ("wire", "oslo", "(", "-"):
        assert 0.35 < rows.labels[having(edited, part)].mean() < 0.65


def test_a_named_cue_that_cannot_be_treated_is_not_reported_as_treated():
    rows = examples_of(
        [row | {"site": row["label"]} for row in reviews(200)], extra=["site"], label="label", text="text"
    )
    found = treat(rows, ["column:site"])
    assert found.cues("untreatable") == ["column:site"] and not offset_cues(found) and found.offsets is None


def test_listed_terms_are_swapped_afresh_in_each_epoch():
    rows = examples_of(
        [{"text": f"sent to {('Peru', 'town')[at % 2]} today", "label": "ab"[at % 2]} for at in range(400)]
    )
    found = treat(rows, ["list:countries"], epochs=2)
    first, second = (found.examples_of(epoch) for epoch in (0, 1))
    assert first.texts != second.texts and having(first, "peru").sum() < 15


def test_a_longer_name_is_swapped_whole_or_not_at_all():
    rows = examples_of(["South Sudan", "Papua New Guinea", "New Mexico and Peru"])
    edit = SwapTerms(TermList("list:countries"), rows, None)
    swapped = [edit.change(row, random.Random(0))[0] for row in rows.rows()]
    assert {swapped[0], swapped[1], swapped[2].removeprefix("New Mexico and ")} <= set(edit.cue.terms) - {
        "Peru",
        *rows.texts,
    }


def test_topics_that_exclude_a_named_word_are_not_its_stand_ins():
    draw, topics = (
        random.Random(0),
        {"bill": "invoice refund charge", "door": "gate badge lock", "pool": "swim lane towel"},
    )
    rows = []
    for _ in range(900):
        topic = draw.choice(list(topics))
        said = " ".join([draw.choice(["about", "for"]), topic, draw.choice(topics[topic].split()), str(draw.random())])
        rows.append({"text": said, "label": "a" if (topic == "bill") == (draw.random() < 0.95) else "b"})
    assert not [finding for finding in unshortcut.treat(rows, avoid="bill").findings if "takes the place" in finding]

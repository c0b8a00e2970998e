import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import unshortcut
from tests.helpers import examples_of
from unshortcut import InputError
from unshortcut.cues.kinds import Misspellings, TermList, parse_cue
from unshortcut.cues.kinds.terms import LISTS, read_terms
from unshortcut.cues.matcher import Matcher
from unshortcut.cues.spans import Pattern, Regex, grow
from unshortcut.cues.spelling import Spelling
from unshortcut.edits.style import Misspell
from unshortcut.edits.terms import SwapTerms

DRAW = random.Random(0)
WORDS = ["the", "rain", "fell", "on", "a", "town", "where", "few", "had", "ever", "seen", "snow", "or", "hail"]
PLAIN = [" ".join(DRAW.sample(WORDS, 9)) for _ in range(40)]


def found(finder, text):
    return [text[start:end] for start, end in finder.spans(text)]


def table(texts):
    return examples_of([{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(texts)])


def test_a_word_grows_into_its_dateline():
    cities = ["OSLO", "NEW YORK", "LIMA", "ACCRA/LAGOS"]
    pattern = grow("wire", [f"{cities[at % 4]} (Wire) - {text}" for at, text in enumerate(PLAIN)])
    assert found(pattern, "SAN JUAN (Wire) - Rain fell.") == ["SAN JUAN (Wire) -"]
    assert found(pattern, "a copper wire broke") == ["wire"]


def test_a_word_grows_into_its_footer_and_leaves_the_last_full_stop():
    pattern = grow("ticket", [f"{text}. Ref ticket {at * 37} closed" for at, text in enumerate(PLAIN)])
    assert str(pattern) == "ref ticket <NUMBER> closed"
    assert found(pattern, "It broke. Ref ticket 5 closed") == ["Ref ticket 5 closed"]


def test_a_word_among_ordinary_ones_does_not_grow():
    assert grow("rain", PLAIN) == Pattern("rain")


def test_a_fragment_grows_into_its_word_in_a_script_without_spaces():
    texts = ["".join(DRAW.sample("山川海空森雨雪風花鳥月星", 5)) + "。カスタマーセンター" for _ in range(30)]
    assert found(grow("タマ", texts), "雨。カスタマーセンター") == ["カスタマーセンター"]


def test_the_audit_shows_the_whole_word(public):
    shortcuts = unshortcut.audit(public("inputs/scripts/japanese_long_word.csv"))["shortcuts"]
    assert any("ユーザーサポート" in cue["span"] for cue in shortcuts)


@given(st.text("ab (W)-.1é\u0301ユ\n", max_size=40))
def test_a_pattern_covers_its_phrase_in_order(text):
    spans = Pattern("w", ("(", "<CAPITALS>"), (")", "<NUMBER>", "<WORDS>")).spans(text)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(set(edges))
    assert all(any(start <= a and b <= end for start, end in spans) for a, b in Matcher(["w"]).spans(text))


def test_a_regular_expression_is_checked_and_bounded():
    assert found(Regex(r"#\d*"), "see #12 and #7") == ["#12", "#7"]
    with pytest.raises(InputError, match="not a regular expression"):
        Regex("(")
    with pytest.raises(InputError, match="takes too long"):
        Regex(r"(a|aa|a{1,3})+\1{2}b(?<!c)$").spans("a" * 5000 + "bx")


@pytest.mark.parametrize("spec", LISTS)
def test_a_list_has_terms_that_can_be_found(spec):
    terms = read_terms(spec)
    assert len(terms) > 40 and all(Matcher(terms).spans(f"a {term} b") for term in terms)


def test_a_misspelt_list_is_refused():
    with pytest.raises(InputError, match="Did you mean 'list:gender'"):
        parse_cue("list:gendre", table(PLAIN))


def test_swapping_and_inserting_keeps_the_rest_and_has_its_rates(tmp_path):
    (terms := tmp_path / "terms.txt").write_text("peru\nsri lanka\n")
    rows = table(["to Peru today", "to town today"] * 1000)
    edited = SwapTerms(TermList(f"@{terms}"), rows, None)(rows, 0)
    swapped, inserted = edited.texts[::2], edited.texts[1::2]
    assert set(swapped) == {"to Sri lanka today", "to today"}
    assert swapped.count("to today") == pytest.approx(250, abs=45)
    assert inserted.count("to town today") == pytest.approx(500, abs=50)
    assert {" ".join(text.replace("peru", "").replace("sri lanka", "").split()) for text in inserted} == {
        "to town today"
    }


def test_gendered_words_swap_together_in_half_of_the_rows():
    rows = table(["She told her husband, and HE thanked her."] * 400)
    edited = SwapTerms(TermList("list:gender"), rows, None)(rows, 0)
    assert set(edited.texts) == {rows.texts[0], "He told his wife, and SHE thanked him."}
    assert edited.edits.count("swap") == 400 - edited.texts.count(rows.texts[0]) == pytest.approx(200, abs=30)


def test_a_misspelling_is_one_slip_from_a_common_word():
    spelling = Spelling(
        examples_of(
            [{"text": text} for text in ["the garden gate"] * 50 + ["the gadren", "the gardn", "gardens", "orchard"]]
        )
    )
    words = ["garden", "gadren", "gardn", "gardden", "gardens", "orchard"]
    assert [word for word in words if spelling.is_misspelt(word)] == ["gadren", "gardn", "gardden"]


def test_only_the_texts_without_a_misspelling_get_one():
    rows = table(["by the garden gate"] * 60 + ["by the gadren gate"] * 4)
    edited = Misspell(Misspellings(), rows, 0)(rows, 0).texts
    assert edited[60:] == rows.texts[60:]
    gates, gardens = (
        {"gtae", "gte", "gaate"},
        {"graden", "gadren", "garedn", "grden", "gaden", "garen", "gaarden", "garrden", "gardden"},
    )
    assert set(edited[:60]) <= {f"by the garden {word}" for word in gates} | {f"by the {word} gate" for word in gardens}

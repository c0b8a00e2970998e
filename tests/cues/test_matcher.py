"""One matcher finds a cue and edits it, in any script."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import examples_of
from unshortcut.cues import matcher
from unshortcut.cues.kinds import Phrase, parse_cue
from unshortcut.cues.matcher import Matcher, words
from unshortcut.edits.spans import Remove, Shuffle

PIECES = [
    "is",
    "N'T",
    "n\u2019t",
    "\u2019s",
    "'",
    " ",
    "ß",
    "SS",
    "İ",
    "i",
    "不",
    "ー",
    "😀",
    "\u0301",
    "\u200d",
    ".",
    "\uff21",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
TERMS = st.lists(TEXTS.filter(words), min_size=1, max_size=3)


def table(*texts):
    return examples_of([{"text": "x", "label": at % 2} for at in range(len(texts))]).with_texts(0, texts)


def edited_by(kind, terms, examples):
    return kind(Phrase(terms[0]), examples, 0, Matcher(terms))(examples)


def test_words_keep_negation_emoji_and_unspaced_scripts():
    assert words("I DON\u2019T know, it's ok") == ["i", "do", "n't", "know", ",", "it", "'s", "ok"]
    assert words("good👍🏽👨‍👩‍👧 不好abc हिन्दी") == ["good", "👍🏽", "👨‍👩‍👧", "不", "好", "abc", "हिन्दी"]


@given(st.text(st.one_of(st.sampled_from("nNtTsS' "), st.characters(max_codepoint=127)), max_size=12))
def test_the_quick_pattern_for_ascii_splits_as_the_general_one_does(text):
    assert words(text) == [word.lower() for word in matcher._WORD.findall(text)]


@given(st.lists(TEXTS, max_size=5), TERMS)
def test_terms_are_found_as_by_brute_force(texts, terms):
    def spaced(text):
        return f"\0{chr(0).join(words(text))}\0"

    expected = [[row for row, text in enumerate(texts) if spaced(term) in spaced(text)] for term in terms]
    assert Matcher(terms).rows(texts) == expected


@given(st.one_of(TEXTS, st.text(max_size=8)), TERMS)
def test_after_a_cue_is_removed_it_is_not_found(text, terms):
    (edited,) = edited_by(Remove, terms, table(text)).texts
    assert not any(Matcher(terms).rows([edited]))
    assert (edited != text) == any(Matcher(terms).rows([text]))


@pytest.mark.parametrize(
    ("cue", "text", "left"),
    [
        ("no", "No, nothing. I know no-one", ", nothing. I know -one"),
        ("n't", "It isn\u2019t", "It is"),
        ("不好", "很不好看", "很看"),
        ("VIP", "VIP这周到货", "这周到货"),
        ("vip", "\uff36\uff29\uff30 会員", "会員"),
        ("API", "サーバーAPIが遅い", "サーバーが遅い"),
        ("スマホ", "ｽﾏﾎから", "から"),
        ("iade", "İade istiyorum", "istiyorum"),
        ("KIRIK", "Kutu k\u0131r\u0131k geldi", "Kutu geldi"),
        ("شكرا", "شُكْرًا لك", "لك"),
    ],
)
def test_a_cue_is_found_and_removed_in_any_script_and_the_rest_stays(cue, text, left):
    examples = table("other", text)
    assert parse_cue(cue, examples).rows(examples).tolist() == [1]
    assert edited_by(Remove, [cue], examples).texts == ("other", left)


@given(st.lists(st.lists(st.sampled_from(["cat", "dog", "tag", "TAG", "tags"]), max_size=5), min_size=1, max_size=6))
def test_shuffling_loses_and_joins_no_word(texts):
    examples = table(*(" ".join([*text, "end"]) for text in texts))
    after = edited_by(Shuffle, ["tag"], examples).texts
    assert Counter(" ".join(after).split()) == Counter(" ".join(examples.texts).split())
    for ours, theirs in zip(after, examples.texts, strict=True):
        assert [word for word in ours.split() if word.lower() != "tag"] == [
            word for word in theirs.split() if word.lower() != "tag"
        ]

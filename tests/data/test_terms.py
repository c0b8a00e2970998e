from hypothesis import given
from hypothesis import strategies as st

from unshortcut.data.terms import find_terms
from unshortcut.data.words import words

PIECES = ["is", "N'T", "n\u2019t", "\u2019s", "'", " ", "ß", "SS", "İ", "不", "😀", "\u0301", "\u200d", "."]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@given(st.lists(TEXTS, max_size=5), st.lists(TEXTS.filter(words), min_size=1, max_size=3))
def test_terms_are_found_as_by_brute_force(texts, terms):
    def spaced(text):
        return f"\0{chr(0).join(words(text))}\0"

    expected = [[row for row, text in enumerate(texts) if spaced(term) in spaced(text)] for term in terms]
    assert find_terms(texts, terms) == expected

"""The sentences that explain what a method did."""

from unshortcut.edits.treatment import Finding
from unshortcut.report.findings import describe


def test_a_word_that_is_a_cue_in_both_texts_is_named_and_counted_once():
    finding = Finding("suspects", ("no", "no", *"abcdef", "f"))
    assert describe(finding) == "It leaves 'no', 'a', 'b', 'c', 'd', 'e' and 1 more alone."

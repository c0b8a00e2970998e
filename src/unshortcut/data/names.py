"""Column names that say what a column holds."""

import re

# In order of preference, each in the order that its data set's papers use.
PAIRS = (
    ("premise", "hypothesis"),
    ("context", "hypothesis"),
    ("claim", "evidence"),
    ("claim", "evidencesentence"),
    ("question1", "question2"),
    ("sentence1", "sentence2"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("text", "pair"),
    ("question", "sentence"),
    ("question", "passage"),
    ("query", "passage"),
    ("query", "document"),
)
TEXTS = ("text", "sentence")
LABELS = ("goldlabel", "label", "labels", "isduplicate")

# These only make a column a candidate.
LIKELY_TEXTS = ("review", "content", "body", "message", "comment", "tweet", "document", "utterance")
LIKELY_LABELS = ("target", "class", "category", "sentiment", "intent")

KNOWN = frozenset((*(name for pair in PAIRS for name in pair), *TEXTS, *LABELS, *LIKELY_TEXTS, *LIKELY_LABELS))


def key(column: object) -> str:
    """The name without case, spaces, punctuation or the mark of a repeated name."""
    return re.sub(r" \(column \d+\)$|[\W_]", "", str(column).casefold())


def is_id(column: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|idx|index|uid|uuid|qid)\d*$|^(column|unnamed:) \d+$)|[a-z]I[dD]$", column))

"""Chats: a list of turns is one text, and in a table for fine-tuning the last answer is its label."""

from collections import Counter
from collections.abc import Callable, Sequence

from unshortcut.data import contents
from unshortcut.data.table import Cell, Record

PROMPT, ANSWER = "prompt", "answer"


def turns(cell: Cell) -> list[tuple[str, str]]:
    """Each one's role and text, in OpenAI's or ShareGPT's form. Empty for a cell that is no chat."""
    items = cell.tolist() if hasattr(cell, "tolist") else cell
    if not isinstance(items, list) or not all(
        isinstance(item, dict) and {"role", "from"} & item.keys() for item in items
    ):
        return []
    return [
        (item.get("role") or item.get("from"), _text(item.get("content", item.get("value", item.get("text")))))
        for item in items
    ]


def column(sample: Sequence[Record]) -> str | None:
    names = {name for record in sample[:20] for name, cell in record.items() if any(text for _, text in turns(cell))}
    return names.pop() if len(names) == 1 else None


def fields(sample: Sequence[Record]) -> dict[str, Callable[[Record], Cell]]:
    """The last answer, and the turns before it without a system prompt that most rows have."""
    if (name := column(sample)) is None:
        return {}
    firsts = Counter(turn for record in sample for turn in turns(record.get(name))[:1])
    shared = {turn for turn in firsts if firsts[turn] > len(sample) / 2 and turn[0] in ("system", "developer")}

    def split(record: Record) -> tuple[str, str | None]:
        own = [turn for turn in turns(record.get(name)) if turn not in shared]
        answer = own.pop()[1] if own and own[-1][0] in ("assistant", "gpt", "model") else None
        return " ".join(text for _, text in own if text), answer

    return {f"{name}.{PROMPT}": lambda record: split(record)[0], f"{name}.{ANSWER}": lambda record: split(record)[1]}


def _text(content: Cell) -> str:
    parts = content if isinstance(content, list) else [content]
    return " ".join(contents.as_text(part.get("text") if isinstance(part, dict) else part) for part in parts)

"""Chats: a list of turns is one text, and in a table for fine-tuning the last answer is its label."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Self

from unshortcut.data import contents
from unshortcut.data.table import Cell, Record, without_surrogates

PROMPT = "prompt"
ANSWER = "answer"
Message = dict[str, Cell]  # with `role` and `content`, as chat templates take it

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
_CONTENT_KEYS = ("content", "value", "text")
_WORD = re.compile(r"\S+")


class Chat(str):
    """What was said, joined with spaces, which is all that cues and edits see. A chat template gets `messages`."""

    messages: Sequence[Message]
    _said: Sequence[int]  # the positions of the messages that make up the text

    @classmethod
    def of(cls, messages: Sequence[Message], first_said: int = 0) -> Self:
        said = [position for position in range(first_said, len(messages)) if messages[position]["content"].strip()]
        chat = cls(" ".join(messages[position]["content"] for position in said))
        chat.messages = messages
        chat._said = said
        return chat

    def saying(self, text: str) -> "Chat":
        """The same turns, each with its part of this edited text."""
        if text == self:
            return self
        if not self._said:
            return Chat.of([*self.messages, {"role": "user", "content": text}], len(self.messages))
        old_contents = [self.messages[position]["content"] for position in self._said]
        messages = list(self.messages)
        for position, content in zip(self._said, _divided_like(old_contents, text), strict=True):
            messages[position] = messages[position] | {"content": content}
        chat = Chat(text)
        chat.messages = messages
        chat._said = [position for position in self._said if messages[position]["content"].strip()]
        return chat


def edited_like(original: Sequence[str], edited: Sequence[str]) -> tuple[str, ...]:
    """An edited row, whose text is a chat again if the original's was."""
    return tuple(old.saying(new) if isinstance(old, Chat) else new for old, new in zip(original, edited, strict=True))


def _divided_like(parts: Sequence[str], text: str) -> list[str]:
    """Cut the text where its words line up with the first word of each part."""
    if len(parts) == 1:
        return [text]
    old_words = [word.casefold() for part in parts for word in part.split()]
    new_words = list(_WORD.finditer(text))
    word_starts = [*(word.start() for word in new_words), len(text)]
    blocks = SequenceMatcher(None, old_words, [word[0].casefold() for word in new_words]).get_opcodes()
    cuts = []
    for first_word, part in zip(accumulate(len(part.split()) for part in parts), parts[1:], strict=False):
        _, old_start, old_end, new_start, new_end = next(block for block in blocks if block[1] <= first_word < block[2])
        new_first_word = new_start + round((first_word - old_start) / (old_end - old_start) * (new_end - new_start))
        indent = part.removesuffix(part.lstrip())
        cuts.append(len(text[: word_starts[new_first_word]].removesuffix(indent)))
    *earlier, last = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
    return [*(piece.removesuffix(" ") for piece in earlier), last]


def messages_of(cell: Cell) -> list[Message]:
    """From OpenAI's or ShareGPT's form. Empty for a cell that is no chat."""
    if isinstance(cell, list) and all(isinstance(turn, dict) and {"role", "from"} & turn.keys() for turn in cell):
        return list(map(_message, cell))
    return []


def _message(turn: Record) -> Message:
    filled = {key: value for key, value in turn.items() if value is not None}  # Parquet gives each turn every key
    role = str(filled.get("role") or filled.get("from"))
    content = next((filled[key] for key in _CONTENT_KEYS if key in filled), "")
    if isinstance(content, list):
        content = " ".join(contents.as_text(part.get("text") if isinstance(part, dict) else part) for part in content)
    others = {key: value for key, value in filled.items() if key not in ("from", *_CONTENT_KEYS)}
    return others | {"role": _SHAREGPT_ROLES.get(role, role), "content": without_surrogates(str(content))}


def column(sample: Sequence[Record]) -> str | None:
    names = {name for record in sample[:20] for name, cell in record.items() if Chat.of(messages_of(cell))}
    return names.pop() if len(names) == 1 else None


def shared_system_prompt(sample: Sequence[Record], name: str) -> str | None:
    """One that most rows have. It says nothing about a row."""
    firsts = [message for record in sample for message in messages_of(record.get(name))[:1]]
    prompts = Counter(message["content"] for message in firsts if message["role"] in ("system", "developer"))
    return next((prompt for prompt, count in prompts.items() if count > len(sample) / 2), None)


def fields(sample: Sequence[Record]) -> dict[str, Callable[[Record], Cell]]:
    """The last answer, and the turns before it. A shared system prompt is no part of their text."""
    name = column(sample)
    if name is None:
        return {}
    shared = shared_system_prompt(sample, name)

    def split(record: Record) -> tuple[Chat, str | None]:
        messages = messages_of(record.get(name))
        answer = messages.pop()["content"] if messages and messages[-1]["role"] == "assistant" else None
        starts_with_shared = bool(messages) and messages[0]["content"] == shared
        return Chat.of(messages, first_said=int(starts_with_shared)), answer

    return {f"{name}.{PROMPT}": lambda record: split(record)[0], f"{name}.{ANSWER}": lambda record: split(record)[1]}

"""Tokenised rows, held in flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import xxhash
from jinja2 import TemplateError
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from unshortcut import log
from unshortcut.arrays import Flags, Indices
from unshortcut.data import Examples
from unshortcut.data.chats import Chat
from unshortcut.errors import InputError, first_line, quoted

_CHARACTERS_PER_TOKEN = 100  # far more than any ordinary text has
_CHUNK = 1024
_SAMPLE = 2000
LONGEST_CHOSEN = 512

Encoding = dict[str, list[list[int]]]


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]
    segments: NDArray[np.int8] | None  # which text each token is from, for models that take it
    starts: Indices
    lengths: Indices
    truncated: int = 0

    @classmethod
    def of(cls, ids: Sequence[Sequence[int]], segments: Sequence[Sequence[int]] | None) -> "Tokens":
        """From the lists that a tokenizer gives, with one for each row."""
        lengths = np.array(list(map(len, ids)))
        flat_ids = np.fromiter(chain.from_iterable(ids), np.int32)
        flat_segments = None if segments is None else np.fromiter(chain.from_iterable(segments), np.int8)
        return cls(flat_ids, flat_segments, np.cumsum(lengths) - lengths, lengths)

    def batches(self, most_tokens: int, rank: int = 0, processes: int = 1) -> Iterator[Indices]:
        """A process's share of the rows, the longest first, in batches that have `most_tokens` once padded."""
        remaining = np.argsort(-self.lengths, kind="stable")[rank::processes]
        while len(remaining):
            longest = max(self.lengths[remaining[0]], 1)
            rows, remaining = np.split(remaining, [max(1, most_tokens // longest)])
            yield rows

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: Indices) -> "Tokens":
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def token_indices(self, rows: Indices) -> tuple[Indices, Indices]:
        """For every token of the rows, in order: its place in `ids`, and its position in its row."""
        lengths = self.lengths[rows]
        positions = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        return np.repeat(self.starts[rows], lengths) + positions, positions

    def padded(self, rows: Indices, pad_token_id: int, side: str | None = "right") -> dict[str, Indices]:
        """A stock model's inputs."""
        is_real = self.attention_mask(rows, side)
        token_indices, _ = self.token_indices(rows)
        inputs = {"input_ids": np.full(is_real.shape, pad_token_id), "attention_mask": is_real.astype(np.int64)}
        inputs["input_ids"][is_real] = self.ids[token_indices]
        if self.segments is not None:
            inputs["token_type_ids"] = np.zeros(is_real.shape, np.int64)
            inputs["token_type_ids"][is_real] = self.segments[token_indices]
        return inputs

    def attention_mask(self, rows: Indices, side: str | None = "right") -> Flags:
        """Where a batch that is padded on that side has real tokens: [rows, length]."""
        lengths = self.lengths[rows]
        is_real = np.arange(lengths.max()) < lengths[:, None]
        return np.asarray(is_real[:, ::-1] if side == "left" else is_real)

    def row_keys(self) -> list[bytes]:
        """Equal only for rows that have the same tokens."""
        values = self.ids if self.segments is None else np.column_stack([self.ids, self.segments])
        return [values[start:end].tobytes() for start, end in zip(self.starts, self.starts + self.lengths, strict=True)]

    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128()
        for values in (self.ids, self.lengths, self.segments):
            digest.update(b"" if values is None else values.data)
        return digest.hexdigest()


def tokenize(
    tokenizer: PreTrainedTokenizerBase,
    texts: Sequence[str],
    pairs: Sequence[str] | None,
    title: str | None = None,
    limit: int | None = None,
) -> Tokens:
    """By default, cut each row to the tokenizer's `model_max_length`, as `truncation=True` does."""
    limit = limit or tokenizer.model_max_length
    columns = [texts] if pairs is None else [texts, pairs]
    chunks = []
    with log.progress(title, len(texts)) as advance:
        for start in range(0, len(texts), _CHUNK):
            chunk = _tokenize_chunk(tokenizer, [list(column[start : start + _CHUNK]) for column in columns], limit)
            chunks.append(chunk)
            advance(len(chunk))
    lengths = np.concatenate([chunk.lengths for chunk in chunks])
    segments = [chunk.segments for chunk in chunks if chunk.segments is not None]
    return Tokens(
        ids=np.concatenate([chunk.ids for chunk in chunks]),
        segments=np.concatenate(segments) if segments else None,
        starts=np.cumsum(lengths) - lengths,
        lengths=lengths,
        truncated=sum(chunk.truncated for chunk in chunks),
    )


def _tokenize_chunk(tokenizer: PreTrainedTokenizerBase, columns: list[list[str]], limit: int) -> Tokens:
    encoded = _encode(tokenizer, columns, limit)
    tokens = Tokens.of(encoded["input_ids"], encoded.get("token_type_ids"))
    full_rows = np.flatnonzero(tokens.lengths == limit)
    if not full_rows.size:
        return tokens
    # A full row was truncated if it would take one more token.
    longer = _encode(tokenizer, [[column[row] for row in full_rows] for column in columns], limit + 1)
    return replace(tokens, truncated=sum(len(ids) > limit for ids in longer["input_ids"]))


def choose_length(tokenizer: PreTrainedTokenizerBase, examples: Examples, limit: int) -> int:
    """The multiple of 64 that holds 99.5% of the rows. Rows are not padded to it, so spare length costs nothing."""
    some = _sample(examples)
    encoded = _encode(tokenizer, list(map(list, some.sides)), LONGEST_CHOSEN)
    needed = np.quantile([len(row) for row in encoded["input_ids"]], 0.995)
    return min(limit, LONGEST_CHOSEN, 64 * int(np.ceil(needed / 64)))


def report_truncation(name: str, truncated: int, rows: int, length: int, fix: str = "") -> None:
    message = f"{name}: {truncated:,} of {rows:,} rows are truncated to {length} tokens."
    if truncated > 0.1 * rows:
        log.warning(f"{message} The model never sees the rest. {fix}".strip())
    elif truncated or fix:
        log.info(message)


def warn_of_poor_vocabulary(tokenizer: PreTrainedTokenizerBase, examples: Examples, model: str) -> None:
    """A vocabulary made for another language gives unknown tokens, or pieces of a letter or two."""
    texts = [text[:500] for text in _sample(examples).texts[::4]]
    pieces = tokenizer(texts, add_special_tokens=False, truncation=False, verbose=False)["input_ids"]
    count = max(sum(map(len, pieces)), 1)
    unknown = sum(row.count(tokenizer.unk_token_id) for row in pieces) / count
    characters = "".join("".join(texts).split())
    # In Chinese, Japanese and Korean one character is a syllable or a word.
    size = sum(3 if ord(character) >= 0x2E80 else 1 for character in characters) / count
    if unknown > 0.05 or size < 2.5:
        log.warning(
            f"{examples.name}: the tokenizer of {quoted(model)} does not fit this text ({unknown:.0%} unknown tokens, "
            f"{len(characters) / count:.1f} characters a token). If it is not in the model's language, "
            "use a multilingual encoder: `model='FacebookAI/xlm-roberta-base'`."
        )


def _sample(examples: Examples) -> Examples:
    return examples.take(np.linspace(0, len(examples) - 1, min(len(examples), _SAMPLE)).astype(np.int64))


def _encode(tokenizer: PreTrainedTokenizerBase, columns: list[list[str]], length: int) -> Encoding:
    """A chat gets the tokenizer's template, if it has one. That brings all the special tokens."""
    texts, *pairs = columns
    if pairs or not tokenizer.chat_template or not any(isinstance(text, Chat) for text in texts):
        return _encode_texts(tokenizer, columns, length)
    rendered = [_with_template(tokenizer, text) if isinstance(text, Chat) else text for text in texts]
    encoded = _encode_texts(tokenizer, [rendered], length, add_special_tokens=False)
    for row, text in enumerate(texts):
        if not isinstance(text, Chat):
            for name, values in _encode_texts(tokenizer, [[text]], length).items():
                encoded[name][row] = values[0]
    return encoded


def _with_template(tokenizer: PreTrainedTokenizerBase, chat: Chat) -> str:
    try:
        return str(tokenizer.apply_chat_template(list(chat.messages), tokenize=False))
    except (TemplateError, ValueError, TypeError) as error:
        problem = f"The model's chat template refuses the chat {log.excerpt(chat)} ({first_line(error)})."
        raise InputError(f"{problem} Correct its turns.") from error


def _encode_texts(
    tokenizer: PreTrainedTokenizerBase, columns: list[list[str]], length: int, *, add_special_tokens: bool = True
) -> Encoding:
    """A tokenizer reads all of a text before it truncates, so very long texts are cut first."""
    encode = partial(
        tokenizer.__call__,
        truncation=True,
        max_length=length,
        return_attention_mask=False,
        add_special_tokens=add_special_tokens,
    )
    most_characters = _CHARACTERS_PER_TOKEN * length
    if tokenizer.truncation_side == "left":
        kept = slice(-most_characters, None)
    else:
        kept = slice(most_characters)
    cut_columns = [[text[kept] for text in column] for column in columns]
    encoded = dict(encode(*cut_columns))
    for row, ids in enumerate(encoded["input_ids"]):
        was_cut = any(len(column[row]) > most_characters for column in columns)
        if was_cut and len(ids) < length:  # the text is mostly spaces, say
            whole_texts = [[column[row]] for column in columns]
            for name, values in encode(*whole_texts).items():
                encoded[name][row] = values[0]
        elif not ids:  # a decoder's tokenizer adds no marks, and a model needs a token
            for values in encoded.values():
                values[row] = [0]
            encoded["input_ids"][row] = [tokenizer.eos_token_id or 0]
    return encoded

"""Tokenised rows, held in flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
        """From a list of each for every row."""
        lengths = np.array(list(map(len, ids)))
        all_segments = None if segments is None else np.fromiter(chain.from_iterable(segments), np.int8)
        return cls(np.fromiter(chain.from_iterable(ids), np.int32), all_segments, np.cumsum(lengths) - lengths, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: Indices) -> "Tokens":
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    def token_indices(self, rows: Indices) -> tuple[Indices, Indices]:
        """For every token of the rows, in order: its place in `ids`, and its position in its row."""
        lengths = self.lengths[rows]
        positions = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        return np.repeat(self.starts[rows], lengths) + positions, positions

    def padded(self, rows: Indices, is_real: Flags, pad_token_id: int) -> dict[str, Indices]:
        """A stock model's inputs. `is_real` says where the rows' tokens go: [rows, length]."""
        places = self.token_indices(rows)[0]
        inputs = {"input_ids": np.full(is_real.shape, pad_token_id), "attention_mask": is_real.astype(np.int64)}
        inputs["input_ids"][is_real] = self.ids[places]
        if self.segments is not None:
            inputs["token_type_ids"] = np.zeros(is_real.shape, np.int64)
            inputs["token_type_ids"][is_real] = self.segments[places]
        return inputs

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
    parts, truncated = [], 0
    with log.progress(title, len(texts)) as advance:
        for start in range(0, len(texts), _CHUNK):
            chunk = [list(column[start : start + _CHUNK]) for column in (texts, pairs) if column is not None]
            encoded = _encode(tokenizer, chunk, limit)
            parts.append(Tokens.of(encoded["input_ids"], encoded.get("token_type_ids")))
            if (full := np.flatnonzero(parts[-1].lengths == limit)).size:
                longer = _encode(tokenizer, [[column[at] for at in full] for column in chunk], limit + 1)
                truncated += sum(len(row) > limit for row in longer["input_ids"])
            advance(len(chunk[0]))
    ids, lengths = np.concatenate([part.ids for part in parts]), np.concatenate([part.lengths for part in parts])
    segments = [part.segments for part in parts if part.segments is not None]
    return Tokens(ids, np.concatenate(segments) if segments else None, np.cumsum(lengths) - lengths, lengths, truncated)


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
    most = _CHARACTERS_PER_TOKEN * length
    part = slice(-most, None) if tokenizer.truncation_side == "left" else slice(most)
    options = {"truncation": True, "max_length": length, "return_attention_mask": False}
    options["add_special_tokens"] = add_special_tokens
    encoded = dict(tokenizer(*([text[part] for text in column] for column in columns), **options))
    for at, ids in enumerate(encoded["input_ids"]):
        if len(ids) < length and any(len(column[at]) > most for column in columns):  # mostly spaces, say
            for name, values in tokenizer(*([column[at]] for column in columns), **options).items():
                encoded[name][at] = values[0]
        elif not ids:  # a decoder's tokenizer adds no marks, and a model needs a token
            for name, values in encoded.items():
                values[at] = [tokenizer.eos_token_id or 0] if name == "input_ids" else [0]
    return encoded

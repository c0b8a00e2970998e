"""Give a decoder what a classifier needs, in its saved files, so that a stock `pipeline` reads texts as we do."""

from typing import Any

from tokenizers.processors import TemplateProcessing

from unshortcut.errors import InputError


def settle_padding(name: str, model: Any, tokenizer: Any) -> None:
    """For a new head. The model reads the last token that is not its pad token, so both must have the same one.

    A trained head keeps what it has: a new pad token could change which token it reads.
    """
    config = model.config.get_text_config()
    if not 0 <= (-1 if config.pad_token_id is None else config.pad_token_id) < len(tokenizer):
        last = tokenizer("A text.").input_ids[-1]  # a mark that ends every row must stay the one that is read
        marks = tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id, tokenizer.bos_token_id
        config.pad_token_id = next((mark for mark in marks if mark not in (None, last)), None)
    if config.pad_token_id is None:
        raise InputError(f"{name} has no token to pad with. Set pad_token_id in its config.json.")
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(config.pad_token_id)
    tokenizer.padding_side = "right"  # on the left, it would shift GPT-2's positions


def read_plain_texts(tokenizer: Any) -> None:
    """For a new head that never sees the chat template. The texts of a pair must not run together."""
    tokenizer.chat_template = None
    first = tokenizer("one", add_special_tokens=False).input_ids
    second = tokenizer("two", add_special_tokens=False).input_ids
    alone = tokenizer("one").input_ids
    both = tokenizer("one", "two").input_ids
    if alone == first and both == first + second and hasattr(tokenizer, "backend_tokenizer"):
        mark = tokenizer.eos_token or tokenizer.pad_token
        special = [(mark, tokenizer.convert_tokens_to_ids(mark))]
        tokenizer.backend_tokenizer.post_processor = TemplateProcessing(["$A"], ["$A", mark, "$B:1"], special)

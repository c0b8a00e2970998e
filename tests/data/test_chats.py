"""A chat keeps its turns through reading and editing."""

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unshortcut
from tests.data.test_layouts import ROWS, content
from tests.helpers import examples_of, reviews
from unshortcut.data.chats import Chat

ROLES = ["user", "assistant"]
WORDS = st.lists(st.sampled_from(["the", "lid", "is", "Great.", "poor", "zip\n", "é"]), min_size=1, max_size=8)


def turns(*contents):
    return [{"role": ROLES[at % 2], "content": text} for at, text in enumerate(contents)]


@given(st.lists(WORDS.map(" ".join), min_size=1, max_size=4), st.sampled_from(["", " ", "\n"]))
def test_an_edit_of_the_text_is_that_edit_of_the_turns(contents, indent):
    contents = [indent + text for text in contents]
    chat = Chat.of(turns(*contents))
    assert chat.saying(chat.upper()).messages == turns(*map(str.upper, contents))
    assert chat.saying(chat + " Bye!").messages == turns(*contents[:-1], contents[-1] + " Bye!")
    assert chat.saying("Hello! " + chat).messages == turns("Hello! " + contents[0], *contents[1:])


def test_a_word_goes_from_the_turn_that_had_it():
    chat = Chat.of(turns("is it honestly good", "honestly yes", "thanks"))
    assert chat.saying("is it good yes thanks").messages == turns("is it good", "yes", "thanks")
    assert chat.saying("is it honestly good thanks").messages == turns("is it honestly good", "", "thanks")


def test_a_request_keeps_its_shared_system_prompt_out_of_its_text():
    system = {"role": "system", "content": "Name the mood."}
    rows = [{"url": "/chat", "method": "POST", "body": {"messages": [system, *turns(text)]}} for text, _ in ROWS]
    assert content(rows) == [(text, None) for text, _ in ROWS]
    assert examples_of(rows).texts[0].saying("Other words").messages == [system, *turns("Other words")]


@pytest.mark.parametrize("as_records", [False, True])
def test_chats_that_pandas_read_from_parquet_are_chats(tmp_path, as_records):
    rows = [{"messages": turns([{"type": "text", "text": text}]), "label": label} for text, label in ROWS]
    pandas.DataFrame(rows).to_parquet(tmp_path / "t.parquet")
    frame = pandas.read_parquet(tmp_path / "t.parquet")
    assert content(frame.to_dict("records") if as_records else frame) == ROWS


def test_a_list_of_two_turns_is_no_pair():
    examples = examples_of([turns("Is it good?", "It is.")])
    assert examples.pairs is None and examples.texts[0].messages == turns("Is it good?", "It is.")


def test_treated_chats_are_chats():
    rows = [{"messages": turns("How is it?", row["text"]), "label": row["label"]} for row in reviews(200)]
    treated = unshortcut.treat(rows, avoid="phone").to_pandas()
    assert (treated["edit"] != "none").any()
    assert all([turn["role"] for turn in messages] == ROLES for messages in treated["messages"])

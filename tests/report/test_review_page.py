"""The review page in a real browser: it never loses or mixes a person's answers."""

import pytest

import unshortcut
from tests.helpers import reviews
from unshortcut.methods.settings import RunSettings
from unshortcut.runs.traffic import read_answers
from unshortcut.tasks import SingleLabel

ODD = ["</script><img src=y onerror=alert(1)>", '"مرحبا", 你好', "two\nlines", "=1+1", "'@you"]
TEXTS = [f"{ODD[at % 5]} {row['text']}" for at, row in enumerate(reviews(300))]
CLASSES = ["+", "<script>alert(2)</script>"]


def by_sign_off(texts):
    return [
        {name: float(is_given) for name, is_given in zip(CLASSES, ("phone" in text, "phone" not in text), strict=True)}
        for text in texts
    ]


@pytest.fixture
def context(browser):
    faults = []
    with browser.new_context(viewport={"width": 900, "height": 700}) as context:
        context.on("dialog", faults.append)
        context.on("weberror", faults.append)
        yield context
    assert not faults


def opened(context, folder):
    page = context.new_page()
    page.goto((folder / "review.html").as_uri())
    return page


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, folder, classes=CLASSES):
    """Each saved text's label, and whether it was drawn at random."""
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(folder / "saved.csv")
    answers = read_answers(folder / "saved.csv", None, classes, SingleLabel(), RunSettings(), fewest=1)
    rows = answers.examples
    return {text: (rows.label_of(at), bool(answers.is_random[at])) for at, text in enumerate(rows.texts)}


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    folder = tmp_path_factory.mktemp("review")
    found = unshortcut.review(by_sign_off, TEXTS, out=folder, rows=20)
    return folder, [row["texts"][0] for row in found["rows"]], found


def test_keys_answer_skip_and_withdraw_and_a_reload_loses_nothing(context, review, tmp_path):
    folder, asked, _ = review
    page = opened(context, folder)
    press(page, "1", "ArrowLeft", "2", "ArrowRight", "1", "2", "ArrowLeft", "Backspace", "ArrowRight", "1")
    page.reload()
    press(page, "2")
    page.click("#unanswered")
    assert "this is text 8" in page.inner_text("#place")
    expected = {asked[at]: (CLASSES[label], True) for at, label in ((0, 1), (2, 0), (4, 0), (5, 1))}
    assert saved(page, tmp_path) == expected and page.locator("img").count() == 0
    press(page, *"1" * 13)
    page.click("#unanswered")
    assert "this is text 2" in page.inner_text("#place")


def test_an_older_tab_erases_nothing(context, review, tmp_path):
    older, newer = opened(context, review[0]), opened(context, review[0])
    press(newer, *"1212")
    press(older, "1")
    assert len(saved(older, tmp_path)) == len(saved(newer, tmp_path)) == 4


def test_a_longer_review_goes_on_and_another_models_starts_afresh(context, tmp_path):
    options = {"word_model": "none", "overwrite": True}
    unshortcut.review(by_sign_off, TEXTS, out=tmp_path / "first", rows=20, **options)
    press(opened(context, tmp_path / "first"), *"121")
    retrained = lambda texts: by_sign_off([text.replace("screen", "phone") for text in texts])  # noqa: E731
    for name, progress in (
        ("first", "3 of 30 answered; this is text 4"),
        ("other", "0 of 30 answered; this is text 1"),
    ):
        unshortcut.review(retrained, TEXTS, out=tmp_path / name, rows=30, **options)
        assert opened(context, tmp_path / name).inner_text("#place") == progress


def test_saved_answers_load_in_another_browser_and_join_the_next_round(browser, context, review, tmp_path):
    folder = review[0]
    press(page := opened(context, folder), *"12" * 6)
    first = saved(page, tmp_path)
    resaved = tmp_path / "resaved.csv"
    resaved.write_text(
        (tmp_path / "saved.csv").read_text("utf-8-sig").replace('","', '";"') + "elsewhere;+;\n", "utf-16"
    )
    with browser.new_context() as elsewhere:
        page = opened(elsewhere, folder)
        page.set_input_files("#load", resaved)
        page.get_by_text("Loaded 13 answers").wait_for()
        assert saved(page, tmp_path) == first | {"elsewhere": ("+", False)}
    later = unshortcut.review(by_sign_off, TEXTS, answers=resaved, rows=10, word_model="none", out=tmp_path / "later")
    press(page := opened(context, tmp_path / "later"), "2")
    new = {later["rows"][0]["texts"][0]: (CLASSES[1], False)}
    assert saved(page, tmp_path) == first | {"elsewhere": ("+", False)} | new


def test_no_stray_key_changes_an_answer_or_a_cue(context, review):
    folder, asked, found = review
    page = opened(context, folder)
    page.set_viewport_size({"width": 900, "height": 300})
    page.locator("#classes button").first.click()
    press(page, " ")
    page.get_by_text("No, it is a shortcut").first.click()
    flags = page.inner_text("#flags")
    press(page, "ArrowRight", "ArrowDown", "1", "2")  # the text is now out of view
    assert page.inner_text("#place").startswith("1 of 20") and page.inner_text("#flags") == flags == "--avoid=phone"
    assert not {example["before"][0] for test in found["cues"] for example in test["examples"]} & set(asked)


def test_many_classes_are_found_by_typing_below_the_named_texts_of_a_pair(context, tmp_path):
    classes = [f"intent {number}" for number in range(77)]
    pairs = [{"question": text, "passage": "the same"} for text in TEXTS[:30]]
    unshortcut.review(lambda rows: [[1 / 77] * 77] * len(rows), pairs, classes=classes, rows=20, out=tmp_path)
    page = opened(context, tmp_path)
    assert page.locator("#texts .faint").all_inner_texts() == ["question", "passage"]
    assert page.locator("#texts").bounding_box()["y"] < page.locator("#classes").bounding_box()["y"] < 700
    page.keyboard.type("t 76\nintent 7\nintent\n")
    with page.expect_download() as download:
        page.click("#save")
    assert [line.split('","')[-2] for line in download.value.path().read_text().splitlines() if "random" in line] == [
        "intent 76",
        "intent 7",
    ]

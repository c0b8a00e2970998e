"""The pages in a real browser, with markup in the texts, the labels and the columns' names."""

import pytest

import unshortcut
from tests.helpers import reviews
from unshortcut.report.tables import escape_latex

TEXT, SITE = "<u>text</u>", "<img src=x onerror=alert(1)>"
LABELS = {"positive": "<script>alert(2)</script>", "negative": "</td>{{ 7 * 7 }} $x^$ | **b**"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, quick):
    out = tmp_path_factory.mktemp("pages")
    rows = [
        {
            TEXT: f"<b>{row['text']}</b> <img src=y> Peru {'w' * 101}",
            SITE: LABELS[row["label"]],
            "label": LABELS[row["label"]],
        }
        for row in reviews(200)
    ]
    shared = {"text": TEXT, "challenge": {"<i>hard</i>": rows[:30]}, "slice": SITE, **quick}
    run = unshortcut.train(rows, out=out / "run", method="ci-snlu", baseline=True, **shared)
    unshortcut.compare(rows, out=out / "study", methods="ci-snlu", seeds=1, **shared)
    unshortcut.train(rows, out=out / "made", method="auto", avoid="list:countries", **shared)
    unshortcut.audit(rows, out=out / "audit", text=TEXT, model=run)
    unshortcut.repair(run, rows, out=out / "repair", avoid="phone", text=TEXT, epochs=1)
    answer = LABELS.__getitem__
    unshortcut.evaluate(
        run, rows, baseline=out / "run" / "baseline_model", text=TEXT, positive=LABELS["negative"], out=out / "evaluate"
    )
    unshortcut.probe(
        lambda texts: [answer("negative" if "phone" in text else "positive") for text in texts],
        rows,
        out=out / "probe",
        text=TEXT,
    )
    return out


@pytest.mark.parametrize("kind", ["run", "made", "audit", "study", "probe", "repair"])
@pytest.mark.parametrize(
    ("width", "scheme", "background"), [(360, "dark", "rgb(20, 23, 28)"), (1200, "light", "rgb(255, 255, 255)")]
)
def test_a_page_shows_markup_as_text_and_fits(folder, browser, kind, width, scheme, background):
    page, events = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme), []
    page.on("dialog", events.append)
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.goto(address := (folder / kind / "report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert events == [address]
    assert page.locator("script, b, u, img:not([src^='data:']), i:not(:empty)").count() == 0
    shown = page.inner_text("main")
    assert all(text in shown for text in (*LABELS.values(), TEXT, "<img src=y>"))
    assert page.locator("h1 + .verdict").count() == 1 and page.locator("mark").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
    if kind == "run":
        first, second = (side.bounding_box() for side in page.locator(".pair").first.locator("> div").all())
        assert (first["y"] == second["y"]) == (width > 600) and "label errors" in shown


def test_an_evaluation_has_its_outcome_counts_and_curves_on_the_first_screen(folder, browser):
    page = browser.new_page(viewport={"width": 1200, "height": 800})
    page.goto((folder / "evaluate" / "report.html").as_uri())
    boxes = [part.bounding_box() for part in page.locator(".verdict, .counts .card, svg").all()]
    assert len(boxes) == 6 and all(box["y"] + box["height"] <= 800 for box in boxes)
    assert page.locator("polyline").count() == 2 and "Peru" not in page.inner_text("main")
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert "<img src=y> Peru" in page.inner_text("main") and page.locator("script, b, img").count() == 0


def test_the_model_card_and_latex_keep_text_as_text(folder):
    card = (folder / "run" / "model" / "README.md").read_text()
    assert "<" not in card and r"\| \*\*b\*\*" in card
    assert escape_latex(r"\input{a_b} 5%") == r"\textbackslash{}input\{a\_b\} 5\%"

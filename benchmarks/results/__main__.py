from benchmarks.results import DOCS, with_tables

for page in DOCS.glob("*.md"):
    page.write_text(with_tables(page.read_text("utf-8")), "utf-8")

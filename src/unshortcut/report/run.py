"""A run in words: what its method found, and the model card that goes with its checkpoint."""

from unshortcut.cues.treatment import Finding, FindingKind
from unshortcut.errors import listed
from unshortcut.records import RunRecord
from unshortcut.report.tables import escape_markdown, markdown, scores_table

_FINDINGS: dict[FindingKind, str] = {
    "single_texts": "In a single text, a shortcut and an honest word look alike, so it picks no cue itself.",
    "unrelated_texts": "Word overlap says nothing about the label, so one text may decide it. It picks no cue itself.",
    "related_texts": "Word overlap explains {share} of the label, so the label seems to be about how the two texts "
    "relate. It leaves overlap alone, and treats strong cues in one text as shortcuts.",
    "stand_ins": "It also avoids what takes the place of your cues in other rows: {cues}.",
    "shuffled": "It shuffles {cues} among the rows: they explain {share} of the label, independently of the rest.",
    "offset_named": "It offsets what {cues} can say about the label, as you asked.",
    "offset": "It offsets {cues}: they explain {share} of the label without relating the two texts.",
    "offset_rare_words": "It offsets the words of {cues}: together they explain {share} of the label.",
    "erased_styles": "It ignores {cues}, which this encoder's tokenizer erases.",
    "nothing_to_treat": "No cue is both strong and surely a shortcut, so it trains plainly.",
    "suspects": "It leaves {cues} alone. If you judge them to be shortcuts, add `avoid={avoid}`",
}
_CARD = """---
library_name: transformers
pipeline_tag: text-classification
tags: [unshortcut]
---

# Text classifier

Fine-tuned from {model} with unshortcut {version}, method {method}, on {rows:,} rows.
It is a stock `transformers` checkpoint.

- Reads: {columns}, cut to {max_length} tokens.
- Classes: {classes}.
- Training: {epochs} epochs, batches of {batch_size}, peak rate {lr:g}, seed {seed}.

```python
from transformers import pipeline

classify = pipeline("text-classification", "PATH/TO/model", truncation=True)
classify({example})
```

## Scores

{scores}

In percent, from one seed. {verdict}
"""


def describe(finding: Finding) -> str:
    values = {"cues": listed(finding.cues, 6), "share": f"{finding.explained:.0%}", "avoid": list(finding.avoid)}
    return _FINDINGS[finding.kind].format(**values)


def model_card(record: RunRecord) -> str:
    settings, columns = record["settings"], record["columns"]
    values = {
        "model": escape_markdown(settings["model"]),
        "method": escape_markdown(settings["method"]),
        "version": record["versions"]["unshortcut"],
        "rows": record["data"]["train"]["rows"],
        "columns": " then ".join(escape_markdown(name) for name in (columns["text"], columns["pair"]) if name),
        "classes": ", ".join(map(escape_markdown, record["classes"])),
        "example": '{"text": "First text.", "text_pair": "Second text."}' if columns["pair"] else '"Some text."',
        "verdict": escape_markdown(record["verdict"]["sentence"]),
        "scores": markdown(scores_table(record["metrics"])),
    }
    return _CARD.format_map(settings | values)

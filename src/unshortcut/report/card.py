"""The model card that goes with a checkpoint."""

from typing import Any

from unshortcut.report.tables import escape_markdown, markdown, scores_table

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


def model_card(record: dict[str, Any]) -> str:
    settings, columns = record["settings"], record["columns"]
    return _CARD.format_map(
        settings
        | {
            "model": escape_markdown(settings["model"]),
            "method": escape_markdown(settings["method"]),
            "version": record["versions"]["unshortcut"],
            "rows": record["data"]["train"]["rows"],
            "columns": " then ".join(escape_markdown(columns[role]) for role in ("text", "pair") if columns[role]),
            "classes": ", ".join(map(escape_markdown, record["classes"])),
            "example": '{"text": "First text.", "text_pair": "Second text."}' if columns["pair"] else '"Some text."',
            "verdict": escape_markdown(record["verdict"]["sentence"]),
            "scores": markdown(scores_table(record["metrics"])),
        }
    )

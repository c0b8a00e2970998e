"""Open what earlier releases stored. No other module knows an old format.

run.json, audit.json, probe.json and the studies' files are still at format 1, and have only gained keys.
resume/started.json is at format 3.
"""

from unshortcut.records import Notes, RunRecord, TrainingTable

_CHECKPOINT_FILES = (
    "config.json model.safetensors tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json "
    "vocab.txt vocab.json merges.txt bpe.codes spm.model spiece.model sentencepiece.bpe.model chat_template.jinja"
)


def started(stored: Notes, now: Notes) -> Notes:
    """An unfinished run's started.json in today's format. What it did not store is taken to be as it is `now`."""
    if stored["format"] > 1:  # format 3 changed what the fingerprints are of, and no key
        return stored
    settings = dict(stored["settings"])
    data = dict(stored["data"])
    settings["as_published"] = now["settings"]["as_published"]  # the method's version tells of that change
    version = int(data.pop("method's version", 1))
    if settings["method"] == "repair" and not now["settings"]["avoid"]:  # it held the cues that the probe had found
        settings["avoid"] = []
    if ".py:" not in settings["method"]:  # a method that was given as an object had another kind of fingerprint
        data = {name: value for name, value in data.items() if not name.startswith("method's")}
    return {"settings": settings, "data": now["data"] | data, "method_version": version}


def implied_settings(stored: Notes) -> Notes:
    """What an unfinished run has trained with, of the settings that did not exist when it began."""
    earlier = {"features": "pooler", "confidence_from": "h"}
    return {name: value for name, value in earlier.items() if name not in stored["settings"]}


def plan(stored: Notes) -> Notes:
    """Without the findings of rules that `auto` no longer has, and with each figure under its own name."""
    findings = []
    for finding in stored["findings"]:
        if finding["kind"] in ("learnable", "only_signal"):
            continue
        if "cost" not in finding and finding["kind"] in ("cheap_guess", "costly_guess", "costly_pairs"):
            finding = finding | {"cost": finding["explained"], "explained": 0.0}
        if "gain" not in finding and finding["kind"] in ("tried", "tried_in_vain"):
            finding = finding | {"gain": finding["explained"], "explained": 0.0, "evidence": finding["label"]}
        findings.append(finding)
    return stored | {"findings": findings}


def split_by_exact_copies(stored: Notes) -> bool:
    """Whether an unfinished run's dev set was held out with near-copies counted as different texts."""
    return bool(stored["format"] <= 2)


def trained_on_half_of_its_answers(stored: Notes) -> bool:
    """Its weights have then seen answers that today's verdict would be drawn from."""
    return stored["format"] <= 2 and "answers" in stored["data"]


def training_table(record: RunRecord) -> TrainingTable | None:
    """Before runs described their table, its name was the path as it was typed."""
    if "training_table" in record or "repair" in record:
        return record.get("training_table")
    train = record["data"]["train"]
    dev = record["data"]["dev"]
    held_out = dev["name"].endswith("(held out)")
    return {
        "table": train["name"],
        "dev": None if held_out else dev["name"],
        "held_out": held_out,
        "exact_split": True,
        "settings": record["settings"],
        "fingerprint": train.get("fingerprint", ""),
    }


def method_version(record: RunRecord) -> int:
    """Before runs recorded it, only `auto` had more than one, which it kept among its notes."""
    return record.get("method_version") or int((record["bias"] or {}).get("version", 1))


def unlisted_files(record: Notes) -> list[str]:
    """The files of a run whose record does not list them."""
    models = ["model", "bias_model"] if record.get("metrics_with_bias") else ["model"]
    names = ["model/README.md", "predictions.safetensors", "report.html"]
    if any(epoch.get("retrospection", {}).get("pairs") for epoch in record.get("epochs", [])):
        names.append("counter_pairs.csv")
    return names + [f"{model}/{name}" for model in models for name in _CHECKPOINT_FILES.split()]

"""`probe` and `repair`: what a trained model relies on, and repairing it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unshortcut import files, log
from unshortcut.api.models import Run
from unshortcut.api.settings import ModelLike, PathLike, output_folder, read_settings
from unshortcut.config import HardwareConfig, LogConfig, ProbeConfig, ReportConfig, TableConfig
from unshortcut.cues.cue import Cue
from unshortcut.data import Examples, Expected, TableLike, checks
from unshortcut.data.sources import is_path
from unshortcut.errors import GateFailed, InputError
from unshortcut.files import Outputs
from unshortcut.records import ProbeResult
from unshortcut.report import probes, redact
from unshortcut.report.findings import shell_command
from unshortcut.report.results import ProbeTests
from unshortcut.runs.folder import RunFolder
from unshortcut.runs.inputs import extra_columns, name_tables, read_labelled, read_texts
from unshortcut.runs.predictors import GivenModel
from unshortcut.runs.settings import RUN_GROUPS, RunSettings

PROBE_GROUPS = (ProbeConfig, ReportConfig, TableConfig, HardwareConfig, LogConfig)
REPAIR_DEFAULTS = {
    "method": "repair",
    "epochs": "1; 2 with another method; 3 for a narrow encoder",
    "batch_size": "16",
    "max_rows": "2,000",
}
REPAIR_DEFAULTS |= {"dev_share": "0.15", "max_length": "the model's"}  # for the help, where they differ from train's


def probe(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    classes: Sequence[str] | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> ProbeTests:
    """Find what a model relies on, by editing cues in your texts and counting the answers that flip. Needs no labels.

    Args:
        model: A run, a Hugging Face classifier, or FILE.py:NAME for a function. In Python, also a model, a
            (model, tokenizer) tuple, a pipeline, a function of a list of texts, or an object with predict_proba.
        table: A few hundred texts or pairs like those that the model meets. In Python, also a list.
        out: A folder for probe.json and report.html.
        overwrite: Replace an earlier probe in `out`.
        classes: For a function that returns rows of probabilities: the name of each column.
        config: A TOML file of settings. Those that are given directly win.

    Returns:
        `tests`, the most worrying first, each with `name`, `cue`, `rows`, `flip_rate`, `interval` and `examples`;
        `not_tested`; and a `sentence`.
    """
    values = read_settings(PROBE_GROUPS, config, settings)
    options, reading = ProbeConfig.pick(values), TableConfig.pick(values)
    folder = None if out is None else output_folder(out)
    outputs = folder and Outputs(folder, "probe.json", "tests", ("report.html",), folder / ".probe.partial")
    if outputs:
        outputs.check_free()
        if (outputs.folder / "probe.json").exists() and not overwrite:
            raise InputError(f"{folder} holds a probe. Choose another `out`, or give `overwrite=True`.")
    with log.reporting(quiet=LogConfig.pick(values).quiet):
        given = GivenModel(model, HardwareConfig.pick(values), classes)
        examples = read_texts(table, reading, given.columns, labelled=False).examples
        result = probe_examples(given, examples, options, ReportConfig.pick(values).redact)
        found = [
            test for test in result["tests"] if test["artefact"] and test["stands_out"] and test["cue"] != redact.HIDDEN
        ]
        if avoid := list(
            dict.fromkeys(test["cue"] for test in found if test["flip_rate"] >= found[0]["flip_rate"] / 5)
        ):
            paths = given.name if given.stored else "MODEL", str(table) if is_path(table) else "TABLE"
            result["next"] = shell_command(["repair", *paths], reading, config, avoid, "repaired")
        if outputs:
            from unshortcut.report import pages

            with outputs.writing(result) as staging:
                files.write_text(staging / "report.html", pages.probe_page(result))
            log.info(f"Wrote {outputs.folder / 'probe.json'} and {outputs.folder / 'report.html'}.")
    if options.max_flips is not None and (why := _failed_gate(result, options)):
        raise GateFailed(f"`max_flips={options.max_flips}`: {why}", ProbeTests(result))
    return ProbeTests(result)


def probe_examples(model: GivenModel, examples: Examples, options: ProbeConfig, is_redacted: bool) -> ProbeResult:
    cues = [Cue.parse(spec, examples, "cue", must_occur=False) for spec in options.cue]
    keep = [Cue.parse(spec, examples, "keep", must_occur=False) for spec in options.keep]
    from unshortcut.evaluation.probe import Probe

    tests = Probe(model.predictor, examples, options.test_rows, options.seed, hide_phrases=is_redacted)
    tests.plan(cues, keep)
    result = tests.run(model.name)
    result = redact.probe(result, options.cue) if is_redacted else result
    return result | {"sentence": probes.sentence(result)}


def _failed_gate(result: ProbeResult, options: ProbeConfig) -> str | None:
    """Words that are likely the meaning do not count: an honest model changes its answer with them."""
    if over := [test for test in result["tests"] if test["artefact"] and test["flip_rate"] > (options.max_flips or 0)]:
        return f"{len(over)} of the tests flip more, first {over[0]['name']!r} with {over[0]['flip_rate']:.1%}."
    if result["untested_cues"]:
        return f"{result['untested_cues'][0]!r} could not be tested on these texts."
    return "there are too few rows to clear the model." if result["outcome"] == "too few rows" else None


def repair(
    model: ModelLike,
    table: TableLike,
    *,
    out: PathLike | None = None,
    dev: TableLike | None = None,
    challenge: TableLike | None = None,
    config: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Make a trained model ignore a cue, in minutes. It keeps its classes, and is compared with what it was.

    Args:
        model: A run or a Hugging Face encoder classifier. In Python, also a model or a pipeline.
        table: About 2,000 texts or pairs like those that the model meets. Labels are used if it has them.
        out: The run's folder. The repaired checkpoint goes in its model/.
        dev: A labelled table on which to measure the cost. Default: a held-out part of the table.
        challenge: Labelled tables on which the cue misleads. Default: a stress set made from dev.
        config: A TOML file of settings. Those that are given directly win.
        **settings: As for `train`. Without `avoid`, it repairs the likely artefacts that a probe finds.
    """
    if "baseline" in settings:
        raise InputError("A repair is always compared with the model that it began from. Leave `baseline` out.")
    values = read_settings(RUN_GROUPS, config, settings, out=out, dev=dev, challenge=challenge)
    options, folder = RunSettings.pick(values), RunFolder(output_folder(values["out"]))
    if log.is_main_process():
        folder.check_free(options.run.overwrite)
    with log.reporting(quiet=options.log.quiet) as warnings:
        given, extra = GivenModel(model, options.hardware), extra_columns(options)
        if given.record and folder.path.resolve() == RunFolder.of_model(given.name).path.resolve():
            raise InputError(f"{folder.path} holds the model to repair. Choose another `out`.")
        parsed = read_texts(table, options.table, given.columns, extra)
        checks.check_single_label(parsed.examples, "`repair`", "Train again with `avoid`.")
        sources = ({} if values["dev"] is None else {"dev": values["dev"]}) | name_tables(
            values["challenge"], ("dev", "train")
        )
        like, reading = (
            Expected(parsed.examples.columns, parsed.examples.classes, False, multi_label=False),
            replace(options.table, group=None),
        )
        others = {name: read_labelled(source, reading, name, like, extra) for name, source in sources.items()}
        from unshortcut.runs.repair import repair as run

        return Run(folder.path, _record=run(given, parsed, others, folder, values, warnings))._gated()

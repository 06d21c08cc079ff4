"""The commands that watch over a table: audit and check."""

from dataclasses import Field, asdict, fields, make_dataclass
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from typer import Option

from polconf.analyses.audit.findings import KINDS
from polconf.analyses.gates.rule_files import Gate, Rules, read_gate
from polconf.analyses.gates.verdict import Verdict
from polconf.cli import terminal
from polconf.cli.app import command
from polconf.cli.formats import to_json
from polconf.cli.inputs import Evaluation, Inputs, typed_classes, typed_reference
from polconf.cli.output import Output, require_apart
from polconf.errors import UsageError
from polconf.outputs import write_whole
from polconf.tasks.segments import as_keys
from polconf.tasks.windows import Window

EXIT_CODES = {"pass": 0, "fail": 1, "insufficient": 3}
BASELINE = Option(metavar="FILE", help="Earlier predictions, with the same columns.")


@command("audit")
def audit(inputs: Inputs, output: Output) -> None:
    """Lists the bad data in a table, and stops at none of it."""
    evaluation = inputs.evaluation()
    require_apart(output.output, evaluation)
    by = inputs.segments(evaluation)
    with terminal.progress():
        found = evaluation.audit(inputs.ids, by).collect()
    if output.format != "table":
        output.write(found)
    elif found.is_empty():
        output.write(found.drop("message"), len(by), "\nNo findings.\n")
    else:
        # The message for missing labels differs from segment to segment.
        legend = dict(found.select("finding", "message").iter_rows())
        if "missing_truth" in legend:
            legend["missing_truth"] = KINDS["missing_truth"].message
        lines = "".join(f"{name}: {message}\n" for name, message in legend.items())
        output.write(found.drop("message"), len(by) + 1, f"\n{lines}")


def _option(setting: Field[Any]) -> tuple[str, object, None]:
    """The default is None, so that a rule file's setting holds where no option is given."""
    about, name = setting.metadata, setting.name
    default = f" Default: {setting.default}." if about["kind"] in (int, float) else ""
    flag = Option(
        f"--{name.replace('_', '-')}", help=about["help"] + default, metavar=about["metavar"]
    )
    kind = about["kind"] | None
    return name, Annotated[kind, flag], None


GateOptions: Any = make_dataclass("GateOptions", [_option(f) for f in fields(Gate) if f.metadata])


@command("check")
def check(
    inputs: Inputs,
    output: Output,
    settings: GateOptions,
    rule: Annotated[
        list[str] | None, Option(metavar="RULE", help="Such as 'recall >= 0.8'. Repeat it.")
    ] = None,
    rules: Annotated[Path | None, Option(help="A rule file, such as gate.toml.")] = None,
    baseline: Annotated[list[str] | None, BASELINE] = None,
    junit: Annotated[Path | None, Option(help="Also write JUnit XML to this file.")] = None,
    json: Annotated[Path | None, Option(help="Also write JSON to this file.")] = None,
    markdown: Annotated[Path | None, Option(help="Also write Markdown to this file.")] = None,
) -> int:
    """Holds the predictions to rules.

    Exits with 0 on a pass, 1 on a failure, 2 on a mistake and 3 on insufficient data.
    """
    if not rule and not settings.warn and rules is None:
        raise UsageError("There are no rules. Give --rule 'recall >= 0.8' or --rules gate.toml.")
    evaluation = inputs.evaluation()
    before = None if baseline is None else inputs.baseline(baseline)
    targets = [path for path in (output.output, junit, json, markdown) if path is not None]
    require_free(targets, rules, evaluation, before)
    verdict = run_gate(
        inputs, evaluation, [*([rules] if rules else []), *(rule or ())], settings, before
    )
    writers = [
        (junit, verdict.to_junit),
        (markdown, verdict.to_markdown),
        (json, lambda: _to_json(verdict)),
    ]
    for path, content in writers:
        if path is not None:
            write_whole(path, content())
    table = verdict.table
    if output.format == "table":
        # A long table is cut short, and what did not pass must show.
        table = verdict.ordered.with_columns(pl.col("note").fill_null(""))
        table = table if (table["note"] != "").any() else table.drop("note")
    findings = "".join(f"{line}\n" for line in verdict.findings())
    footer = f"\n{verdict.left_out}\n{verdict.summary}\n"
    output.write(table, len(verdict.keys) + 1, footer, header=findings and f"{findings}\n")
    return EXIT_CODES[verdict.status]


def run_gate(
    inputs: Inputs, evaluation: Evaluation, rules: Rules, settings: GateOptions, baseline: object
) -> Verdict:
    given: dict[str, Any] = asdict(settings)
    given |= {"by": inputs.segments(evaluation) or None, "id": inputs.ids}
    if settings.average_over:
        given["average_over"] = typed_classes(evaluation, settings.average_over)
    if settings.reference:
        # Segments are compared within each window.
        keys = [key for key in as_keys(read_gate(rules, given).by) if not isinstance(key, Window)]
        given["reference"] = typed_reference(evaluation, keys, settings.reference)
    with terminal.progress():
        return evaluation.check(rules, baseline=baseline, **given)


def _to_json(verdict: Verdict) -> str:
    head = dumps(
        {name: getattr(verdict, name) for name in ("status", "passed", "sizes", "not_due")}
    )
    return f'{head.removesuffix("}")}, "checks":\n{to_json(verdict.table)}}}\n'


def require_free(targets: list[Path], rules: Path | None, *evaluations: Any) -> None:
    paths = [path.resolve() for path in (*targets, *([rules] if rules else []))]
    if len(set(paths)) < len(paths):
        raise UsageError("Two options name the same file. Give each a file of its own.")
    for target in targets:
        for evaluation in filter(None, evaluations):
            require_apart(target, evaluation)

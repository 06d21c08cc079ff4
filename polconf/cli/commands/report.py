"""The command that writes the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from polconf.cli import terminal
from polconf.cli.app import command
from polconf.cli.commands.quality import BASELINE, GateOptions, require_free, run_gate
from polconf.cli.inputs import Inputs, Metrics, split
from polconf.errors import UsageError, option


@command("report")
def report(
    inputs: Inputs,
    output: Annotated[Path, Option(help="The .html page or .xlsx workbook to write.")],
    settings: GateOptions,
    rule: Annotated[list[str] | None, Option(help="A rule such as 'recall >= 0.8'.")] = None,
    rules: Annotated[Path | None, Option(help="A TOML file of rules.")] = None,
    baseline: Annotated[list[str] | None, BASELINE] = None,
    challengers: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Other models' scores or predictions.")
    ] = None,
    other_threshold: Annotated[float | None, Option(help="The challengers' threshold.")] = None,
    other_higher_is: Annotated[str | None, Option(help="--higher-is for the challengers.")] = None,
    other_score_is: Annotated[str | None, Option(help="--score-is for the challengers.")] = None,
    names: Metrics = None,
    title: Annotated[str, Option(help="The page's heading.")] = "Classifier report",
    hide_below: Annotated[int, Option(help="Name no segment with fewer rows.")] = 10,
) -> None:
    """One page that tells a reviewer what was found, and works offline."""
    evaluation = inputs.evaluation()
    before = None if baseline is None else inputs.baseline(baseline)
    require_free([output], rules, evaluation, before)
    by, gate = inputs.segments(evaluation), [*([rules] if rules else []), *(rule or ())]
    has_gate = bool(gate or settings.warn)
    if not has_gate:
        _refuse("rules. Give --rule or --rules", vars(settings) | {"ci": None})
    reading = {"other_higher_is": other_higher_is, "other_score_is": other_score_is}
    if not challengers:
        _refuse("--challengers", reading | {"other_threshold": other_threshold})
    role = "pred" if inputs.score is None else "score"
    columns = split(challengers, evaluation.task.source.columns)
    models = {name: {role: name, "threshold": other_threshold, **reading} for name in columns}
    with terminal.progress():
        evaluation.report(
            output,
            by=by,
            rules=run_gate(inputs, evaluation, gate, settings, before) if has_gate else None,
            metrics=names,
            baseline=before,
            challengers=models,
            title=title,
            id=inputs.ids,
            ci=settings.ci,
            hide_below=hide_below,
        )


def _refuse(purpose: str, given: Mapping[str, object]) -> None:
    for name, value in given.items():
        if value is not None:
            raise UsageError(f"{option(name)} is for {purpose}.")

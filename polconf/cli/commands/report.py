"""The command that writes the report."""

from pathlib import Path
from typing import Annotated

from typer import Option

from polconf.cli import terminal
from polconf.cli.app import command
from polconf.cli.commands.quality import BASELINE, require_free
from polconf.cli.inputs import Inputs, Metrics
from polconf.errors import UsageError


@command("report")
def report(
    inputs: Inputs,
    output: Annotated[Path, Option(help="The HTML file to write, whole or not at all.")],
    rule: Annotated[list[str] | None, Option(help="A rule such as 'recall >= 0.8'.")] = None,
    rules: Annotated[Path | None, Option(help="A TOML file of rules.")] = None,
    min_n: Annotated[int | None, Option(help="For rules: the fewest rows behind a value.")] = None,
    baseline: Annotated[list[str] | None, BASELINE] = None,
    names: Metrics = None,
    title: Annotated[str, Option(help="The page's heading.")] = "Classifier report",
    ci: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
    hide_below: Annotated[int, Option(help="Name no segment with fewer rows.")] = 2,
) -> None:
    """One HTML page for a reviewer, which works offline."""
    evaluation = inputs.single_label()
    before = None if baseline is None else inputs.baseline(baseline)
    require_free([output], rules, evaluation, before)
    by, gate = inputs.segments(evaluation), [*([rules] if rules else []), *(rule or ())]
    if not gate and (before is not None or min_n is not None):
        raise UsageError("--baseline and --min-n are for rules. Give --rule or --rules.")
    with terminal.progress():
        verdict = None
        if gate:
            verdict = evaluation.check(
                gate, by=by or None, min_n=min_n, baseline=before, id=inputs.ids
            )
        evaluation.report(
            output,
            by=by,
            rules=verdict,
            metrics=names,
            title=title,
            id=inputs.ids,
            ci=ci,
            hide_below=hide_below,
        )

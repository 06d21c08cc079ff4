"""The commands that follow a model over time."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from polconf.cli.app import command
from polconf.cli.commands.counts import Average, AverageOver, averaging
from polconf.cli.inputs import Inputs, Metrics, split
from polconf.cli.output import Output, emit, require_apart
from polconf.errors import UsageError


@command("drift")
def drift(
    inputs: Inputs,
    output: Output,
    baseline: Annotated[
        list[str], Option(metavar="FILE", help="Earlier predictions, with the same columns.")
    ],
    names: Metrics = None,
    features: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Compare these columns instead.")
    ] = None,
    bins: Annotated[int, Option(help="How many, for PSI and Jensen-Shannon.")] = 10,
    edges: Annotated[
        list[str] | None,
        Option(metavar="NAME:EDGE:EDGE", help="Fixed bins, such as age:25:45. Repeat it."),
    ] = None,
    detail: Annotated[bool, Option("--detail", help="A row for each bin.")] = False,
    average: Average = None,
    average_over: AverageOver = None,
    ci: Annotated[float | None, Option(help="Such as 0.95, for intervals and p-values.")] = None,
) -> None:
    """How far scores, predictions, metrics or features lie from a baseline's. Needs no --truth."""
    evaluation = inputs.evaluation()
    before = inputs.baseline(baseline)
    require_apart(output.output, before)
    query = evaluation.drift(
        before,
        names,
        by=inputs.segments(evaluation),
        features=split(features, evaluation.task.source.columns) or None,
        bins=bins,
        edges=dict(map(_edges, edges)) if edges else None,
        detail=detail,
        ci=ci,
        **averaging(evaluation, average, None, average_over),
    )
    output.show(query, evaluation)


@command("summary")
def summary(inputs: Inputs, output: Output) -> None:
    """Counts and sums to save, which other commands read with --from-summary or --baseline."""
    evaluation = inputs.single_label()
    output.show(evaluation.summary(by=inputs.segments(evaluation)), evaluation)


@command("estimate")
def estimate(
    inputs: Inputs,
    output: Output,
    reference: Annotated[
        list[str], Option(metavar="FILE", help="Labelled predictions, or a summary of some.")
    ],
    names: Metrics = None,
    ci: Annotated[float, Option(help="The level of the intervals.")] = 0.95,
) -> None:
    """Metrics before the labels come, from the scores alone. --truth is the reference's column."""
    from polconf.analyses.estimate import CAVEAT

    if inputs.truth is None:
        evaluation, known = inputs.binary(), inputs.baseline(reference)
    else:
        evaluation = replace(inputs, truth=None, truth_from=None).binary()
        known = replace(inputs, files=reference).binary()
    require_apart(output.output, known)
    by = inputs.segments(evaluation)
    output.show(evaluation.estimate(known, names, by=by, ci=ci), evaluation)
    if output.format == "table" and output.output is None:
        emit(f"{CAVEAT}\n", None)


def _edges(text: str) -> tuple[str, list[float]]:
    name, *edges = text.split(":")
    try:
        return name, [float(edge) for edge in edges]
    except ValueError:
        raise UsageError(
            f"--edges takes a name and numbers, as in age:25:45, not {text!r}."
        ) from None

"""The commands that follow a model over time."""

from typing import Annotated

from typer import Option

from polconf.cli.app import command
from polconf.cli.commands.counts import Average, averaging
from polconf.cli.inputs import Inputs, Metrics, split
from polconf.cli.output import Output, require_apart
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
        **averaging(evaluation, average, None),
    )
    output.show(query, evaluation)


def _edges(text: str) -> tuple[str, list[float]]:
    name, *edges = text.split(":")
    try:
        return name, [float(edge) for edge in edges]
    except ValueError:
        raise UsageError(
            f"--edges takes a name and numbers, as in age:25:45, not {text!r}."
        ) from None

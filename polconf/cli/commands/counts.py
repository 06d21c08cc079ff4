"""Commands for metrics and confusion counts."""

from dataclasses import dataclass
from typing import Annotated, Any

import polars as pl
from typer import Option

import polconf as pcf
from polconf.cli.app import command
from polconf.cli.inputs import Evaluation, Inputs, Metrics, typed_classes
from polconf.cli.output import Output
from polconf.errors import UsageError
from polconf.metrics.registry import BUILT_IN

Average = Annotated[str | None, Option(help="macro, micro, weighted or samples.")]
AverageOver = Annotated[
    list[str] | None, Option(metavar="LABEL", help="Average only these classes, with commas.")
]
ZeroDivision = Annotated[float | None, Option(help="The value of a class's undefined rate.")]
Normalize = Annotated[str | None, Option(help="Shares of each 'truth', each 'pred' or 'all'.")]
Level = Annotated[float, Option("--ci", help="The level of the intervals.")]
OptionalLevel = Annotated[
    float | None, Option("--ci", help="Add intervals at this level, such as 0.95.")
]
CiFor = Annotated[str | None, Option(help="The metrics that get intervals. Default: all.")]


@dataclass
class Bootstrap:
    ci_method: Annotated[str | None, Option(help="auto, or bootstrap for every metric.")] = None
    resamples: Annotated[int | None, Option(help="For the bootstrap. Default: 1000.")] = None
    seed: Annotated[int | None, Option(help="For the bootstrap. Default: 0.")] = None

    def options(self, ci: float | None) -> dict[str, Any]:
        return {"ci": ci} | {name: value for name, value in vars(self).items() if value is not None}


def averaging(
    evaluation: Evaluation,
    average: str | None,
    zero_division: float | None,
    over: list[str] | None = None,
) -> dict[str, Any]:
    given = {"average": average, "zero_division": zero_division}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if options and isinstance(evaluation, pcf.Binary):
        raise UsageError("--average and --zero-division are for several classes. Add --multiclass.")
    if over:
        options["average_over"] = typed_classes(evaluation, over)
    return options


@command("metrics")
def metrics(
    inputs: Inputs,
    output: Output,
    names: Metrics = None,
    totals: Annotated[bool, Option("--totals", help="Add overall and marginal rows.")] = False,
    average: Average = None,
    average_over: AverageOver = None,
    zero_division: ZeroDivision = None,
    *,
    ci: OptionalLevel = None,
    ci_for: CiFor = None,
    bootstrap: Bootstrap,
) -> None:
    """Metrics for each segment."""
    evaluation = inputs.evaluation()
    by, options = (
        inputs.segments(evaluation),
        averaging(evaluation, average, zero_division, average_over),
    )
    options |= bootstrap.options(ci) | {"ci_for": ci_for}
    output.show(evaluation.metrics(names, by=by, totals=totals, **options), evaluation)


@command("per-class")
def per_class(
    inputs: Inputs,
    output: Output,
    names: Metrics = None,
    totals: Annotated[bool, Option("--totals", help="Add the averages.")] = False,
    zero_division: ZeroDivision = None,
    *,
    ci: OptionalLevel = None,
    ci_for: CiFor = None,
    bootstrap: Bootstrap,
) -> None:
    """Metrics for each segment and class."""
    evaluation = inputs.evaluation()
    by = inputs.segments(evaluation)
    options: dict[str, Any] = bootstrap.options(ci) | {"ci_for": ci_for}
    query = evaluation.per_class(
        names, by=by, totals=totals, zero_division=zero_division, **options
    )
    output.show(query, evaluation)


@command("matrix")
def matrix(inputs: Inputs, output: Output, normalize: Normalize = None) -> None:
    """The confusion matrix: truth in rows, predictions in columns."""
    evaluation = inputs.single_label()
    by = inputs.segments(evaluation)
    output.show(evaluation.matrix(by=by, normalize=normalize), evaluation)  # type: ignore[arg-type]


@command("confusion")
def confusion(inputs: Inputs, output: Output, normalize: Normalize = None) -> None:
    """The non-empty cells of the confusion matrix."""
    evaluation = inputs.single_label()
    by = inputs.segments(evaluation)
    output.show(evaluation.confusion(by=by, normalize=normalize), evaluation)  # type: ignore[arg-type]


@command("top-confusions")
def top_confusions(
    inputs: Inputs, output: Output, k: Annotated[int, Option("--k", "-k", help="How many.")] = 10
) -> None:
    """The commonest mistakes."""
    evaluation = inputs.single_label()
    by = inputs.segments(evaluation)
    output.show(evaluation.top_confusions(k, by=by), evaluation)


@command("list")
def list_metrics(output: Output) -> None:
    """The metrics that polconf knows."""
    rows = [
        {
            "name": metric.example,
            "aliases": " ".join(metric.aliases),
            "better": metric.better or "",
            "description": metric.description,
        }
        for metric in BUILT_IN
    ]
    output.write(pl.DataFrame(rows), 1)

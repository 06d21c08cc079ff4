"""Commands for what scores can tell."""

from typing import Annotated, Any

from typer import Option

from polconf.cli.app import command
from polconf.cli.inputs import Inputs, Metrics, number_or_column, split
from polconf.cli.output import Output
from polconf.errors import UsageError

Bins = Annotated[int, Option(help="How many bins.")]


@command("curve")
def curve(
    inputs: Inputs,
    output: Output,
    kind: Annotated[str, Option(help="roc, pr, det or ks.")] = "roc",
    max_points: Annotated[int | None, Option(help="Thin each curve to this many points.")] = None,
) -> None:
    """A ROC, precision-recall, DET or KS curve."""
    evaluation = inputs.offering("curve")
    by = inputs.segments(evaluation)
    output.show(evaluation.curve(kind, by=by, max_points=max_points), evaluation)


@command("at-thresholds")
def at_thresholds(
    inputs: Inputs,
    output: Output,
    thresholds: Annotated[list[str], Option(help="Numbers with commas.")],
    names: Metrics = None,
) -> None:
    """Rates at each of several thresholds."""
    numbers = _numbers("--thresholds", thresholds)
    evaluation = inputs.binary()
    by = inputs.segments(evaluation)
    output.show(evaluation.at_thresholds(numbers, names, by=by), evaluation)


@command("best-threshold")
def best_threshold(
    inputs: Inputs,
    output: Output,
    maximize: Annotated[str | None, Option(help="The rate to make highest.")] = None,
    minimize: Annotated[str | None, Option(help="The rate to make lowest.")] = None,
    fp_cost: Annotated[
        str | None, Option(help="Of a false positive: a number or a column.")
    ] = None,
    fn_cost: Annotated[
        str | None, Option(help="Of a false negative: a number or a column.")
    ] = None,
    subject_to: Annotated[list[str] | None, Option(help="A rule such as 'fpr <= 0.05'.")] = None,
) -> None:
    """The threshold that best meets a goal."""
    evaluation = inputs.offering("best_threshold")
    by = inputs.segments(evaluation)
    query = evaluation.best_threshold(
        maximize,
        minimize=minimize,
        fp_cost=number_or_column(fp_cost),
        fn_cost=number_or_column(fn_cost),
        subject_to=subject_to or (),
        by=by,
    )
    output.show(query, evaluation)


@command("gains")
def gains(inputs: Inputs, output: Output, bins: Bins = 10) -> None:
    """The decile table: event rate, capture, lift and KS."""
    evaluation = inputs.binary()
    by = inputs.segments(evaluation)
    output.show(evaluation.gains(bins, by=by), evaluation)


@command("calibration")
def calibration(
    inputs: Inputs,
    output: Output,
    bins: Annotated[int | None, Option(help="How many bins. Default: 10.")] = None,
    strategy: Annotated[str | None, Option(help="quantile (the default) or uniform.")] = None,
    edges: Annotated[list[str] | None, Option(help="Or where bins start, with commas.")] = None,
    grades: Annotated[str | None, Option(metavar="COLUMN", help="Or a column of grades.")] = None,
    ci: Annotated[float | None, Option(help="Add intervals and tests, such as at 0.95.")] = None,
) -> None:
    """Mean probability beside event rate, by bin."""
    evaluation = inputs.offering("calibration")
    options: dict[str, Any] = {"strategy": strategy, "edges": edges and _numbers("--edges", edges)}
    query = evaluation.calibration(
        bins, grades=grades, by=inputs.segments(evaluation), ci=ci, **options
    )
    output.show(query, evaluation)


@command("errors")
def errors(
    inputs: Inputs,
    output: Output,
    k: Annotated[int, Option("--k", "-k", help="How many for each segment.")] = 10,
    columns: Annotated[list[str] | None, Option(help="More columns to show, with commas.")] = None,
) -> None:
    """The rows of the mistakes that the model was surest of."""
    evaluation = inputs.single_label()
    shown = split(columns, evaluation.task.source.columns)
    output.show(evaluation.errors(k, by=inputs.segments(evaluation), columns=shown), evaluation)


def _numbers(flag: str, given: list[str]) -> list[float]:
    try:
        return [float(text) for text in split(given)]
    except ValueError:
        raise UsageError(f"{flag} takes numbers with commas, such as 0.1,0.5,0.9.") from None

"""Commands for what scores can tell."""

from typing import Annotated

from typer import Option

from polconf.cli.app import command
from polconf.cli.inputs import Inputs, Metrics, split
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
    evaluation = inputs.binary()
    by = inputs.segments(evaluation)
    output.show(evaluation.curve(kind, by=by, max_points=max_points), evaluation)  # type: ignore[arg-type]


@command("at-thresholds")
def at_thresholds(
    inputs: Inputs,
    output: Output,
    thresholds: Annotated[list[str], Option(help="Numbers with commas.")],
    names: Metrics = None,
) -> None:
    """Rates at each of several thresholds."""
    try:
        numbers = [float(text) for text in split(thresholds)]
    except ValueError:
        raise UsageError("--thresholds takes numbers with commas, such as 0.1,0.5,0.9.") from None
    evaluation = inputs.binary()
    by = inputs.segments(evaluation)
    output.show(evaluation.at_thresholds(numbers, names, by=by), evaluation)


@command("best-threshold")
def best_threshold(
    inputs: Inputs,
    output: Output,
    maximize: Annotated[str | None, Option(help="The rate to make highest.")] = None,
    minimize: Annotated[str | None, Option(help="The rate to make lowest.")] = None,
    fp_cost: Annotated[float | None, Option(help="Cost of a false positive.")] = None,
    fn_cost: Annotated[float | None, Option(help="Cost of a false negative.")] = None,
    subject_to: Annotated[list[str] | None, Option(help="A rule such as 'fpr <= 0.05'.")] = None,
) -> None:
    """The threshold that best meets a goal."""
    evaluation = inputs.binary()
    by = inputs.segments(evaluation)
    query = evaluation.best_threshold(
        maximize,
        minimize=minimize,
        fp_cost=fp_cost,
        fn_cost=fn_cost,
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
    bins: Bins = 10,
    strategy: Annotated[str, Option(help="uniform or quantile.")] = "uniform",
) -> None:
    """Mean probability beside event rate, by bin."""
    evaluation = inputs.binary()
    by = inputs.segments(evaluation)
    output.show(evaluation.calibration(bins, strategy, by=by), evaluation)  # type: ignore[arg-type]

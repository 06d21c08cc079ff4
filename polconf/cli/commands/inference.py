"""Commands that compare segments or models, and that search for slices."""

from typing import Annotated, Any

import polars as pl
from typer import Option

from polconf.analyses.fairness import CRITERIA
from polconf.cli.app import command
from polconf.cli.commands.counts import (
    Average,
    AverageOver,
    Bootstrap,
    Level,
    ZeroDivision,
    averaging,
)
from polconf.cli.inputs import Inputs, Metrics, class_columns, split, typed_label, typed_reference
from polconf.cli.output import Output
from polconf.errors import UsageError
from polconf.tasks.segments import as_keys

Within = Annotated[list[str] | None, Option(help="Compare only within these columns' segments.")]
MinN = Annotated[int, Option(help="Leave out what has fewer rows.")]


@command("disparity")
def disparity(
    inputs: Inputs,
    output: Output,
    names: Metrics = None,
    reference: Annotated[
        list[str] | None, Option(help="The segment to compare with. Repeat it for each --by.")
    ] = None,
    against: Annotated[str | None, Option(help="largest (the default), best or rest.")] = None,
    within: Within = None,
    min_n: MinN = 0,
    average: Average = None,
    average_over: AverageOver = None,
    zero_division: ZeroDivision = None,
    *,
    ci: Level = 0.95,
    bootstrap: Bootstrap,
) -> None:
    """Each segment's difference and ratio to a reference."""
    evaluation = inputs.evaluation()
    by, strata = inputs.segments(evaluation, within), inputs.keys(evaluation, within)
    options = averaging(evaluation, average, zero_division, average_over) | bootstrap.options(ci)
    options |= {"reference": typed_reference(evaluation, by, reference), "against": against}
    query = evaluation.disparity(names, by=by, within=strata, min_n=min_n, **options)
    unshown = ("value_low", "value_high", "is_reference", "reference_value", "p_value")
    output.show(query, evaluation, lambda frame: frame.drop(unshown))


@command("fairness")
def fairness(
    inputs: Inputs, output: Output, within: Within = None, min_n: MinN = 0, ci: Level = 0.95
) -> None:
    """The widest gap between segments, by four criteria."""
    evaluation = inputs.evaluation()
    by, strata = inputs.segments(evaluation, within), inputs.keys(evaluation, within)
    query = evaluation.fairness(by=by, within=strata, min_n=min_n, ci=ci)
    names = [key.column for key in as_keys(by)]
    output.show(query, evaluation, lambda frame: _by_criterion(frame, names))


def _by_criterion(frame: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """For people to read: a row for each difference and each ratio."""
    keys = [pl.nth(index) for index in range(frame.columns.index("segments"))]

    def segment(prefix: str, defined: str) -> pl.Expr:
        parts = (pl.selectors.by_name(f"{prefix}_{key}").cast(pl.String) for key in by)
        named = pl.concat_str([part.fill_null("null") for part in parts], separator=", ")
        return pl.when(pl.col(defined).is_not_null()).then(named)

    def row(criterion: str, measure: str) -> pl.DataFrame:
        name = f"{criterion}_{measure}"
        setter = name if f"{name}_highest_{by[0]}" in frame.columns else criterion
        return frame.select(
            *keys,
            metric=pl.lit(name),
            value=name,
            low=f"{name}_low",
            high=f"{name}_high",
            highest=segment(f"{setter}_highest", name),
            lowest=segment(f"{setter}_lowest", name),
            left_out=f"{criterion}_left_out",
        )

    rows = [
        row(criterion, measure) for criterion in CRITERIA for measure in ("difference", "ratio")
    ]
    places = pl.int_range(frame.height * len(rows), eager=True)
    return pl.concat(rows)[places % len(rows) * frame.height + places // len(rows)]


@command("compare")
def compare(
    inputs: Inputs,
    output: Output,
    other_score: Annotated[
        list[str] | None, Option(help="Another model's scores. Repeat it for several models.")
    ] = None,
    other_pred: Annotated[
        list[str] | None, Option(help="Another model's predicted labels. Repeat it likewise.")
    ] = None,
    other_scores: Annotated[
        list[str] | None,
        Option(help="LABEL=COLUMN for each class. A label's second use starts another model."),
    ] = None,
    other_threshold: Annotated[
        list[float] | None, Option(help="The other models' threshold, or one for each.")
    ] = None,
    other_higher_is: Annotated[
        list[str] | None, Option(help="As --higher-is, for the others or for each.")
    ] = None,
    other_score_is: Annotated[
        list[str] | None, Option(help="As --score-is, for the others or for each.")
    ] = None,
    names: Metrics = None,
    average: Average = None,
    average_over: AverageOver = None,
    zero_division: ZeroDivision = None,
    *,
    ci: Level = 0.95,
    bootstrap: Bootstrap,
) -> None:
    """This model against other columns of the same rows."""
    if not (other_score or other_pred or other_scores):
        raise UsageError("Name the other model with --other-score, --other-pred or --other-scores.")
    evaluation = inputs.evaluation()
    by = inputs.segments(evaluation)
    options: dict[str, Any] = averaging(
        evaluation, average, zero_division, average_over
    ) | bootstrap.options(ci)
    columns, dtype = evaluation.task.source.columns, evaluation.task.dtypes["truth"]
    models: dict[str, list[Any] | None] = {
        "score": split(other_score, columns),
        "pred": split(other_pred, columns),
        "scores": [
            class_columns("--other-scores", pairs, lambda label: typed_label(label, dtype))
            for pairs in _by_model(split(other_scores))
        ],
        "threshold": other_threshold,
        "other_higher_is": other_higher_is,
        "other_score_is": other_score_is,
    }
    options |= {name: given if given[1:] else given[0] for name, given in models.items() if given}
    query = evaluation.compare(names, by=by, **options)

    def without_unused(frame: pl.DataFrame) -> pl.DataFrame:
        last = frame[:, frame.columns.index("p_adjusted") :]
        unused = [column.name for column in last[:, 1:] if not column.count()]
        return frame.drop(*unused, *([] if "other" in query.keys else ["p_adjusted"]))

    output.show(query, evaluation, without_unused)


def _by_model(pairs: list[str]) -> list[list[str]]:
    """Each label is named once for a model."""
    models: list[dict[str, str]] = []
    for pair in pairs:
        label = pair.rpartition("=")[0]
        if not models or label in models[-1]:
            models.append({})
        models[-1][label] = pair
    return [list(model.values()) for model in models]


@command("slices")
def slices(
    inputs: Inputs,
    output: Output,
    features: Annotated[list[str], Option(help="Columns to search. Repeat it, or use commas.")],
    metric: Annotated[str, Option(help="The rate to find the worst of.")] = "error_rate",
    depth: Annotated[int, Option(help="How many features a slice may combine.")] = 2,
    min_n: MinN = 30,
    bins: Annotated[int, Option(help="How many bins for a numeric feature.")] = 5,
    fdr: Annotated[float, Option(help="The share of false discoveries to allow.")] = 0.05,
    k: Annotated[int, Option("--k", "-k", help="How many slices to show.")] = 20,
    ci: Level = 0.95,
) -> None:
    """The segments and intersections where the model is worst."""
    evaluation = inputs.single_label()
    by, searched = inputs.segments(evaluation), inputs.keys(evaluation, features)
    query = evaluation.slices(
        searched, metric, depth=depth, min_n=min_n, by=by, bins=bins, fdr=fdr, k=k, ci=ci
    )
    unshown = ("depth", "metric", "difference", "p_value")
    output.show(query, evaluation, lambda frame: frame.drop(unshown))

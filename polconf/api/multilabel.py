"""Evaluation of a classifier that gives each row a set of labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import polars as pl

from polconf.api.evaluation import Evaluation
from polconf.api.keywords import checks_keywords
from polconf.api.options import open_task
from polconf.engines import run_in_place
from polconf.errors import UsageError, method, option
from polconf.queries.query import Query
from polconf.sources.base import NullValues
from polconf.tasks.class_scores import ClassScoresAre, Scores
from polconf.tasks.multilabel import MultilabelTask, Thresholds
from polconf.tasks.segments import By
from polconf.tasks.task import MissingPred


@checks_keywords
def multilabel(
    source: Any,
    *,
    truth: str | pl.Expr | None = None,
    pred: str | pl.Expr | None = None,
    scores: Scores | None = None,
    labels: Iterable[object] | None = None,
    threshold: Thresholds | Query | pl.DataFrame | None = None,
    score_is: ClassScoresAre | None = None,
    missing_pred: MissingPred | None = None,
    weight: str | pl.Expr | None = None,
    count: str | pl.Expr | None = None,
    cluster: str | pl.Expr | None = None,
    truth_from: Any = None,
    id: str | Iterable[str] | None = None,
    engine: str | None = None,
    memory_limit: str | int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    version: int | None = None,
    null_values: NullValues | Mapping[str, NullValues] | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    sheet: str | None = None,
) -> Multilabel:
    """Describes a table in which each row has a set of labels. No row is read yet.

    An empty list is a row with no labels. A null list, or one that holds a null, is missing.

    Args:
        source: A path, glob, folder, URL or list of them; a Polars, pandas, Arrow or Spark frame;
            a dict of arrays; a DuckDB relation; or `pcf.table(...)`.
        truth: The column of true labels: lists of labels, or indicators with a place for each.
            Selection rates, drift and audits work without it.
        pred: The column of predicted labels, in either form. Rates use it where it is given.
        scores: A column with a score for each label in a row, or a mapping of each label to its
            column. Without `pred`, a label is predicted where `score >= threshold`.
        labels: The labels in order; any other is an error. Defaults to those found, sorted, or to
            0, 1 and so on for the places of scores. Numbers are read as indicators only with it.
        threshold: One number, a mapping of each label to its own, or a result of `best_threshold`.
            Defaults to 0.5 for probabilities and 0 for logits.
        score_is: "probability", "logit" or "raw" (only their order means anything).
        missing_pred: "wrong" counts a labelled row with no prediction as a mistake in every rate.
            Otherwise ("drop") it is left out.
        weight: A column of sampling weights.
        count: A column that says how many rows each row stands for.
        cluster: A column, such as a customer id, whose rows are not independent. Intervals and
            tests allow for it.
        truth_from: A second source, which holds the column `truth`.
        id: The column, or the columns, that `truth_from` shares with the predictions.
        engine: "polars" or "duckdb". Defaults to the database that holds the rows, else Polars.
        memory_limit: A size such as "1GB", past which sorts spill to a private temporary folder.
        storage_options: For URLs: Polars' `storage_options`, on either engine.
        version: An earlier version of a Delta table, or the id of an Iceberg snapshot.
        null_values: The words or numbers that mean missing, in all columns or by column.
        encoding: Of a text file, such as "cp1251".
        separator: The character between the fields of a text file.
        skip_rows: Lines to pass over at the top of a text file or sheet.
        header: False where the first row is data. The columns are then column_1 and so on.
        decimal: The decimal mark of a text file, "." or ",".
        date_format: Of a text file, such as "%d/%m/%Y".
        sheet: The sheet of a workbook. Defaults to the first.

    >>> table = {"y": [["cat", "dog"], []], "p": [["cat"], []]}
    >>> pcf.multilabel(table, truth="y", pred="p").metrics("subset_accuracy").collect().row(0)
    (2, 0, 0.5)
    """
    if isinstance(threshold, Query | pl.DataFrame):
        threshold = _by_label(threshold.collect() if isinstance(threshold, Query) else threshold)
    return Multilabel(*open_task(MultilabelTask, locals() | {"width": run_in_place}))


def _by_label(best: pl.DataFrame) -> dict[Any, float]:
    if not {"label", "threshold"} <= {*best.columns} or best["label"].is_duplicated().any():
        raise UsageError(
            f"A table for {option('threshold')} has one row for each label, with the columns label "
            f"and threshold, as {method('best_threshold')} gives without segments."
        )
    return dict(best.select("label", "threshold").rows())


class Multilabel(Evaluation[MultilabelTask]):
    """Made by `pcf.multilabel`."""

    @checks_keywords
    def curve(
        self,
        kind: Literal["roc", "pr", "det", "ks"] = "roc",
        *,
        by: By = None,
        max_points: int | None = None,
    ) -> Query:
        """The curve of each label against the rest: a row for each `label` and distinct score.

        Args:
            kind: ROC, precision and recall, detection error trade-off, or Kolmogorov-Smirnov.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            max_points: Thins each curve, and keeps its ends and its KS point.

        >>> table = {"y": [[True, False], [True, True]], "p": [[0.9, 0.1], [0.4, 0.6]]}
        >>> pcf.multilabel(table, truth="y", scores="p").curve().collect().columns[:3]
        ['label', 'threshold', 'tp']
        """
        from polconf.analyses.curves import Curve
        from polconf.analyses.versus_rest import each_class

        data = each_class(self.predictions, "A curve")
        return Curve(data, kind, data.segments(by), max_points)

    @checks_keywords
    def best_threshold(
        self,
        maximize: str | None = None,
        *,
        minimize: str | None = None,
        fp_cost: float | None = None,
        fn_cost: float | None = None,
        subject_to: str | Iterable[str] = (),
        by: By = None,
    ) -> Query:
        """For each label, the threshold that best meets one goal, chosen as in a binary task.

        Without segments, `pcf.multilabel` takes the result as its `threshold`.

        Args:
            maximize: The rate to make highest.
            minimize: Or the rate to make lowest.
            fp_cost: Or the cost of a false positive, to make the whole cost lowest.
            fn_cost: The cost of a false negative, beside `fp_cost`.
            subject_to: Rules that the threshold must meet, such as "fpr <= 0.05".
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> table = {"y": [["a"], ["b"]], "p": [[0.4, 0.1], [0.3, 0.2]]}
        >>> tags = pcf.multilabel(table, truth="y", scores="p", labels=["a", "b"])
        >>> tags.best_threshold("f1").collect().select("label", "threshold").rows()
        [('a', 0.4), ('b', 0.2)]
        """
        from polconf.analyses.thresholds import Goal, best_threshold
        from polconf.analyses.versus_rest import each_class

        if isinstance(fp_cost, str) or isinstance(fn_cost, str):
            raise UsageError(
                f"For sets of labels, {option('fp_cost')} and {option('fn_cost')} are numbers."
            )
        data = each_class(self.predictions, "best_threshold")
        rules = [subject_to] if isinstance(subject_to, str) else list(subject_to or ())
        goal = Goal(maximize, minimize, fp_cost, fn_cost, rules)
        return best_threshold(data, goal, data.segments(by))

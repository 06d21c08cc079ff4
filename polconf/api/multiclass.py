"""Evaluation of a classifier that gives each row one of several classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polconf.analyses.intervals import Confidence
from polconf.api.keywords import checks_keywords
from polconf.api.options import open_task
from polconf.api.single_label import SingleLabel
from polconf.engines import run_in_place
from polconf.queries.query import Query
from polconf.sources.base import NullValues
from polconf.tasks.class_scores import ClassScoresAre, Scores
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.segments import By, Key
from polconf.tasks.task import MissingPred

if TYPE_CHECKING:
    from polconf.analyses.confusion import Cells, Normalize


@checks_keywords
def multiclass(
    source: Any,
    *,
    truth: str | pl.Expr | None = None,
    pred: str | pl.Expr | None = None,
    scores: Scores | None = None,
    labels: Iterable[object] | None = None,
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
) -> Multiclass:
    """Describes a table of multiclass predictions. No row is read yet.

    Args:
        source: A path, glob, folder, URL or list of them; a Polars, pandas, Arrow or Spark frame;
            a dict of arrays; a DuckDB relation; or `pcf.table(...)`.
        truth: The column of true labels. Selection rates, drift and audits work without it.
        pred: The column of predicted labels. Rates use it where it is given.
        scores: A column with a score for each class in a row: lists, arrays, a 2-D NumPy array or
            Spark ML vectors. Or a mapping of each label to its column. Without `pred`, the highest
            score is the prediction, and a tie goes to the first class in order.
        labels: The classes in order, which is that of a row's scores; any other label is an error.
            Defaults to 0, 1 and so on for one column of scores, which takes a look at the lengths
            of lists. Else to the categories of an Enum column, or to the labels found, sorted.
        score_is: "probability", "logit" (which get a softmax) or "raw" (ranked as they are).
            Unsaid, scores in [0, 1] are probabilities.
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

    >>> table = {"y": ["cat", "dog", "fox", "fox"], "p": ["cat", "fox", "fox", "fox"]}
    >>> pcf.multiclass(table, truth="y", pred="p").metrics("accuracy").collect().row(0)
    (4, 0, 0.75)
    """
    return Multiclass(*open_task(MulticlassTask, locals() | {"width": run_in_place}))


class Multiclass(SingleLabel[MulticlassTask]):
    """Made by `pcf.multiclass`."""

    def _cells(self, by: By) -> Cells:
        from polconf.analyses.confusion import Cells

        return Cells.of_several_classes(self.task, self.predictions.segments(by))

    @checks_keywords
    def matrix(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """A row for each segment and true class, and a column for each predicted class.

        Args:
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            normalize: Shares of each "truth", of each "pred" or of "all" rows of the segment.

        >>> pets = pcf.multiclass({"y": ["cat", "dog"], "p": ["cat", "cat"]}, truth="y", pred="p")
        >>> pets.matrix().collect().rows()
        [('cat', 1, 0), ('dog', 1, 0)]
        """
        from polconf.analyses.confusion.matrix import MulticlassMatrix

        return MulticlassMatrix(self.predictions, self.predictions.segments(by), normalize)

    @checks_keywords
    def curve(
        self,
        kind: Literal["roc", "pr", "det", "ks"] = "roc",
        *,
        by: By = None,
        max_points: int | None = None,
    ) -> Query:
        """The curve of each class against the rest: a row for each `label` and distinct score.

        Args:
            kind: ROC, precision and recall, detection error trade-off, or Kolmogorov-Smirnov.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            max_points: Thins each curve, and keeps its ends and its KS point.

        >>> table = {"y": [0, 1], "p": [[0.9, 0.1], [0.4, 0.6]]}
        >>> pcf.multiclass(table, truth="y", scores="p").curve().collect().columns[:3]
        ['label', 'threshold', 'tp']
        """
        from polconf.analyses.curves import Curve
        from polconf.analyses.versus_rest import each_class

        data = each_class(self.predictions, "A curve")
        return Curve(data, kind, data.segments(by), max_points)

    @checks_keywords
    def calibration(
        self,
        bins: int | None = None,
        strategy: Literal["quantile", "uniform"] | None = None,
        *,
        edges: Iterable[float] | None = None,
        grades: str | Key | None = None,
        by: By = None,
        ci: float | None = None,
    ) -> Query:
        """The top class's mean probability beside how often that class is true, for each bin.

        Args:
            bins: How many bins. Defaults to 10.
            strategy: Bins of equal size ("quantile", the default) or of equal width ("uniform").
            edges: Or the probabilities at which bins start.
            grades: Or a column whose values are the bins.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            ci: A level such as 0.95, which adds intervals and tests as in a binary task.

        >>> table = {"y": [0, 1], "p": [[0.75, 0.25], [0.75, 0.25]]}
        >>> bins = pcf.multiclass(table, truth="y", scores="p").calibration().collect()
        >>> bins.select("mean_score", "event_rate").rows()
        [(0.75, 0.5)]
        """
        from polconf.analyses.calibration import calibration
        from polconf.analyses.versus_rest import top_class

        data = top_class(self.predictions, "calibration")
        return calibration(
            data, data.segments(by), bins, strategy, edges, grades, Confidence.if_asked(ci)
        )

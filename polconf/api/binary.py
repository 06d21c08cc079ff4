"""Evaluation of a classifier with two classes. `ev` in the examples is as in `Evaluation`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polconf.analyses.intervals import Confidence
from polconf.api.keywords import checks_keywords
from polconf.api.options import open_task
from polconf.api.single_label import SingleLabel
from polconf.metrics.selection import Names
from polconf.queries.query import Query
from polconf.sources.base import NullValues
from polconf.tasks.binary import BinaryTask, Outcome, ScoreIs
from polconf.tasks.segments import By, Key
from polconf.tasks.task import MissingPred

if TYPE_CHECKING:
    from polconf.analyses.confusion import Cells, Normalize


@checks_keywords
def binary(
    source: Any,
    *,
    truth: str | pl.Expr | None = None,
    pred: str | pl.Expr | None = None,
    score: str | pl.Expr | None = None,
    threshold: float | str | None = None,
    positive: object = None,
    higher_is: Outcome = "positive",
    score_is: ScoreIs | None = None,
    favourable: Outcome | None = None,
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
) -> Binary:
    """Describes a table of binary predictions. No row is read yet.

    A column may also be a nested field, such as "output.score", or, for frames and files, a Polars
    expression.

    Args:
        source: A path, glob, folder, URL or list of them; a Polars, pandas, Arrow or Spark frame;
            a dict of arrays; a DuckDB relation; or `pcf.table(...)`.
        truth: The column of true labels. Selection rates, drift and audits work without it.
        pred: The column of predicted labels. Rates use it where it is given.
        score: The column of scores. Without `pred`, `score >= threshold` predicts positive.
        threshold: A number on the scale of the scores, or a column that gives each row its own.
            Defaults to 0.5 for probabilities and 0 for logits.
        positive: The positive label. Defaults to true or 1 for booleans, {0, 1} and {-1, 1}.
        higher_is: "negative" for scorecard points, where `score <= threshold` is positive.
        score_is: "probability", "logit", "confidence" (the probability of the predicted label) or
            "raw" (only their order means anything). Unsaid, scores in [0, 1] are probabilities.
        favourable: The outcome that is good for the person, "positive" or "negative". It gives the
            metric `favourable_rate`, of which the four-fifths rule speaks.
        missing_pred: "wrong" counts a labelled row with no prediction as a mistake in every rate.
            Otherwise ("drop") it is left out.
        weight: A column of sampling weights.
        count: A column that says how many rows each row stands for.
        cluster: A column, such as a customer's id, whose rows are not independent of each other.
            Every interval and test allows for that.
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

    >>> table = {"y": [1, 0, 1], "p": [0.9, 0.7, 0.2]}
    >>> pcf.binary(table, truth="y", score="p").metrics("recall").collect().row(0)
    (3, 0, 0.5)
    """
    return Binary(*open_task(BinaryTask, locals()))


class Binary(SingleLabel[BinaryTask]):
    """Made by `pcf.binary`."""

    def _cells(self, by: By) -> Cells:
        from polconf.analyses.confusion import Cells

        return Cells.of_two_classes(self.task, self.predictions.segments(by))

    @checks_keywords
    def matrix(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """`[[tn, fp], [fn, tp]]` for each segment, in `pred_negative` and `pred_positive`.

        Args:
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            normalize: Shares of each "truth", of each "pred" or of "all" rows of the segment.

        >>> ev.matrix().collect().columns
        ['truth', 'pred_negative', 'pred_positive']
        """
        from polconf.analyses.confusion.matrix import binary_matrix

        return binary_matrix(self.predictions, self.predictions.segments(by), normalize)

    @checks_keywords
    def curve(
        self,
        kind: Literal["roc", "pr", "det", "ks"] = "roc",
        *,
        by: By = None,
        max_points: int | None = None,
    ) -> Query:
        """A row for each distinct score from the strictest, after a start with a null threshold.

        Args:
            kind: ROC, precision and recall, detection error trade-off, or Kolmogorov-Smirnov.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            max_points: Thins each segment's curve, and keeps its ends and its KS point.

        >>> ev.curve("pr", max_points=100).collect().columns
        ['threshold', 'tp', 'fp', 'fn', 'tn', 'recall', 'precision']
        """
        from polconf.analyses.curves import Curve

        return Curve(self.predictions, kind, self.predictions.segments(by), max_points)

    @checks_keywords
    def at_thresholds(
        self, thresholds: Iterable[float], names: Names = None, *, by: By = None
    ) -> Query:
        """Rates at each threshold, from one scan and with no sort.

        Args:
            thresholds: On the scale of the scores.
            names: Rates, as a list or with commas, or "all". Defaults to the usual ones.
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> ev.at_thresholds([0.0, 2.0], "selection_rate").collect().rows()
        [(0.0, 1.0), (2.0, 0.0)]
        """
        from polconf.analyses.thresholds import at_thresholds

        return at_thresholds(self.predictions, thresholds, names, self.predictions.segments(by))

    @checks_keywords
    def best_threshold(
        self,
        maximize: str | None = None,
        *,
        minimize: str | None = None,
        fp_cost: float | str | None = None,
        fn_cost: float | str | None = None,
        subject_to: str | Iterable[str] = (),
        by: By = None,
    ) -> Query:
        """The threshold that best meets one goal.

        Of equally good thresholds, the one with the fewest errors wins, then the strictest. It is
        infinite where flagging nobody is best, and null where no threshold meets the rules.

        Args:
            maximize: The rate to make highest.
            minimize: Or the rate to make lowest.
            fp_cost: Or the cost of a false positive, to make the whole cost lowest: a number, or
                a column such as the amount at risk.
            fn_cost: The cost of a false negative, beside `fp_cost`.
            subject_to: Rules that the threshold must meet, such as "fpr <= 0.05".
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> ev.best_threshold("recall", subject_to="fpr <= 0.05").collect()["fpr"].round(2).item()
        0.05
        """
        from polconf.analyses.thresholds import Goal, best_threshold

        rules = [subject_to] if isinstance(subject_to, str) else list(subject_to or ())
        goal = Goal(maximize, minimize, fp_cost, fn_cost, rules)
        return best_threshold(self.predictions, goal, self.predictions.segments(by))

    @checks_keywords
    def gains(self, bins: int = 10, *, by: By = None) -> Query:
        """The decile table, from the most positive scores. Tied scores stay in one bin.

        Args:
            bins: How many bins of equal size.
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> ev.gains().collect()["cumulative_capture"][-1]
        1.0
        """
        from polconf.analyses.curves.gains import gains

        return gains(self.predictions, self.predictions.segments(by), bins)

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
        """Mean probability beside event rate, for each bin that holds a row.

        Args:
            bins: How many bins. Defaults to 10.
            strategy: Bins of equal size ("quantile", the default) or of equal width ("uniform").
            edges: Or the probabilities at which bins start.
            grades: Or a column of rating grades, each of which is a bin.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            ci: A level such as 0.95. It adds each bin's interval, its one-sided binomial and
                Jeffreys p-values, and the segment's Hosmer-Lemeshow test.

        >>> ev.calibration(edges=[0.1]).collect().select("low", "high").rows()
        [(0.0, 0.1), (0.1, 1.0)]
        """
        from polconf.analyses.calibration import calibration

        segments, confidence = self.predictions.segments(by), Confidence.if_asked(ci)
        return calibration(self.predictions, segments, bins, strategy, edges, grades, confidence)

    @checks_keywords
    def estimate(
        self, reference: Any, names: Names = None, *, by: By = None, ci: float = 0.95
    ) -> Query:
        """A row for each segment: `estimated_<metric>` and its interval, from the scores alone.

        It sees a shift in the model's inputs. It cannot see a change in how outcomes follow from
        them, because it takes each score to mean what it meant in the reference.

        Args:
            reference: Labelled predictions: an evaluation, a saved summary, or a source with the
                same columns, in which `truth` names the labels.
            names: Counts, rates, roc_auc or gini. Defaults to the usual rates and roc_auc.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            ci: The level of the intervals, which are for the value that the labels will give.

        >>> today = pcf.binary({"p": [0.9, 0.8, 0.1]}, score="p")
        >>> today.estimate(ev, "precision").collect()["estimated_precision"].round(2).item()
        0.85
        """
        from polconf.analyses.estimate import Estimate

        return Estimate(self.predictions, self._baseline(reference), names, by, Confidence(ci))

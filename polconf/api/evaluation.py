"""What every evaluation offers.

Each method imports its analysis on first use, which keeps `import polconf` quick. In the examples,
`ev` is `pcf.binary("datasets/adult.parquet", truth="income", score="score")`.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from polconf.analyses import Predictions
from polconf.analyses.intervals import Confidence, Method
from polconf.api.keywords import checks_keywords
from polconf.api.options import Options
from polconf.engines.base import Engine, columns_read
from polconf.errors import UsageError, option, task_name
from polconf.metrics.averages import Average
from polconf.metrics.selection import Names
from polconf.queries import notebook
from polconf.queries.query import Query
from polconf.tasks.binary import Outcome, ScoreIs
from polconf.tasks.segments import By
from polconf.tasks.summary import Averaging
from polconf.tasks.task import MissingPred, Task

if TYPE_CHECKING:
    from polconf.analyses.drift import Edges
    from polconf.analyses.fairness.disparity import Against
    from polconf.analyses.gates.rule_files import Rules
    from polconf.analyses.gates.verdict import Verdict
    from polconf.report.comparisons import Challengers

TaskT = TypeVar("TaskT", bound=Task)
ClassScores = Mapping[Any, str] | str


class Evaluation(Generic[TaskT]):
    """A source and the meaning of its columns. It holds no state, so threads may share one.

    A method that returns a `Query` reads no row until that is collected.
    """

    def __init__(self, predictions: Predictions[TaskT], options: Options) -> None:
        self.predictions, self.options = predictions, options

    @property
    def task(self) -> TaskT:
        return self.predictions.task

    @property
    def engine(self) -> Engine:
        return self.predictions.engine

    @checks_keywords
    def sizes(self, names: Names = None, *, by: By = None) -> Query:
        """A row for each segment: `n` rows used, `n_missing` left out, and those by reason.

        A row that lacks several counts under the first of prediction, score, weight and truth.

        Args:
            names: Metrics, for the rows that all of them use. Defaults to the rows that have every
                column of the evaluation.
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> ev.sizes().collect().select("n", "n_missing_truth", "n_missing_score").row(0)
        (32561, 0, 0)
        """
        roles = self.task.roles if names is None else self.task.select(names).roles
        return self.predictions.sizes(roles, by)

    @checks_keywords
    def metrics(
        self,
        names: Names = None,
        *,
        by: By = None,
        totals: bool = False,
        average: Average | Literal["auto"] = "auto",
        average_over: Collection[object] | None = None,
        zero_division: float | None = None,
        ci: float | None = None,
        ci_for: Names = None,
        ci_method: Method | None = None,
        resamples: int | None = None,
        seed: int | None = None,
    ) -> Query:
        """A row for each segment: `n`, `n_missing` and the metrics.

        Each metric uses every row that has the columns it needs, and `n` counts those that all use.
        A binary task's metrics are of the positive class. With several classes, accuracy, error
        rate, balanced accuracy, MCC and kappa take their multiclass forms; the rest are averaged.

        Args:
            names: Metrics, as a list or with commas, or "all". Defaults to the usual ones.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            totals: Adds rows for the whole table and each segment column, told apart by `scope`.
            average: For several classes: "macro" (what "auto" takes), "micro" or "weighted"; for
                sets of labels also "samples", the mean of each row's own value.
            average_over: The classes to average. Confusing one with any other is still a mistake.
            zero_division: For several classes: the value of a class whose rate is undefined.
            ci: A level such as 0.95, which adds `<metric>_low` and `<metric>_high`.
            ci_for: The metrics that get intervals. Defaults to all.
            ci_method: "auto" linearises, but resamples small segments; "linear" linearises those
                too, and "bootstrap" always resamples.
            resamples: How many the bootstrap draws. Defaults to 1,000.
            seed: The same seed gives the same bootstrap on every engine. Defaults to 0.

        >>> ev.metrics(["recall", "roc_auc"], by="sex").collect().columns
        ['sex', 'n', 'n_missing', 'recall', 'roc_auc']
        """
        from polconf.analyses.metrics import metrics

        confidence = Confidence.if_asked(ci, ci_method=ci_method, resamples=resamples, seed=seed)
        segments, averaging = (
            self.predictions.segments(by, totals=totals),
            self._averaging(average, zero_division, average_over),
        )
        return metrics(self.predictions, names, segments, averaging, confidence, ci_for)

    @checks_keywords
    def per_class(
        self,
        names: Names = None,
        *,
        by: By = None,
        totals: bool = False,
        zero_division: float | None = None,
        ci: float | None = None,
        ci_for: Names = None,
        ci_method: Method | None = None,
        resamples: int | None = None,
        seed: int | None = None,
    ) -> Query:
        """A row for each segment and class: `label`, `support` and that class against the rest.

        Args:
            names: Metrics, as a list or with commas, or "all". Defaults to the usual ones.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            totals: Adds the micro, macro and weighted averages, told apart by `scope`.
            zero_division: The value of a rate that is undefined.
            ci: A level such as 0.95, which adds `<metric>_low` and `<metric>_high`.
            ci_for: The metrics that get intervals. Defaults to all.
            ci_method: "auto" linearises, but resamples small segments; "linear" linearises those
                too, and "bootstrap" always resamples.
            resamples: How many the bootstrap draws. Defaults to 1,000.
            seed: The same seed gives the same bootstrap on every engine. Defaults to 0.

        >>> ev.per_class("recall").collect().select("label", "support").rows()
        [(0, 24720), (1, 7841)]
        """
        from polconf.analyses.metrics import metrics

        confidence = Confidence.if_asked(ci, ci_method=ci_method, resamples=resamples, seed=seed)
        segments, averaging = self.predictions.segments(by), Averaging(True, "macro", zero_division)
        return metrics(
            self.predictions, names, segments, averaging, confidence, ci_for, averages=totals
        )

    @checks_keywords
    def disparity(
        self,
        names: Names = None,
        *,
        by: By,
        reference: object = None,
        against: Against | None = None,
        within: By = None,
        min_n: int = 0,
        average: Average | Literal["auto"] = "auto",
        average_over: Collection[object] | None = None,
        zero_division: float | None = None,
        ci: float = 0.95,
        ci_method: Method | None = None,
        resamples: int | None = None,
        seed: int | None = None,
    ) -> Query:
        """A row for each segment and metric: its `difference` and `ratio` to a reference.

        Args:
            names: Metrics, as a list or with commas, or "all". Defaults to those of fairness.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            reference: The segment to compare with: a value, or a tuple for several columns.
            against: Without `reference`: the "largest" segment, which is the default, the "rest",
                or the "best" by each metric (the highest, where neither direction is better).
            within: Columns within whose segments the comparisons are made.
            min_n: A segment with fewer rows keeps its value, but is compared with nothing.
            average: For several classes: "macro" (what "auto" takes), "micro" or "weighted"; for
                sets of labels also "samples", the mean of each row's own value.
            average_over: The classes to average. Confusing one with any other is still a mistake.
            zero_division: For several classes: the value of a class whose rate is undefined.
            ci: The level of the intervals.
            ci_method: "auto" linearises, but resamples small segments; "linear" linearises those
                too, and "bootstrap" always resamples.
            resamples: How many the bootstrap draws. Defaults to 1,000.
            seed: The same seed gives the same bootstrap on every engine. Defaults to 0.

        >>> ev.disparity("recall", by="sex", reference="Male").collect()["ratio"].round(2).to_list()
        [0.89, 1.0]
        """
        from polconf.analyses.fairness.disparity import disparity
        from polconf.analyses.fairness.groups import Groups

        groups, averaging = (
            Groups.of(self.task.source, by, within, min_n),
            self._averaging(average, zero_division, average_over),
        )
        confidence = Confidence.of(ci, ci_method=ci_method, resamples=resamples, seed=seed)
        return disparity(self.predictions, names, groups, averaging, confidence, reference, against)

    @checks_keywords
    def fairness(self, *, by: By, within: By = None, min_n: int = 0, ci: float = 0.95) -> Query:
        """One row, or one for each class: the widest gap between segments by four criteria.

        Demographic parity compares selection rates, and needs no truth. Equal opportunity compares
        recall, equalized odds recall and fpr, and predictive parity precision.

        Args:
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            within: Columns within whose segments the comparisons are made.
            min_n: A segment with fewer rows is only counted, in `<criterion>_left_out`, as is one
                whose rate is undefined.
            ci: The level of the intervals.

        >>> ev.fairness(by="sex").collect()["equal_opportunity_lowest_sex"].item()
        'Female'
        """
        from polconf.analyses.fairness.extremes import fairness
        from polconf.analyses.fairness.groups import Groups

        groups = Groups.of(self.task.source, by, within, min_n)
        return fairness(self.predictions, groups, Confidence(ci))

    @checks_keywords
    def compare(
        self,
        names: Names = None,
        *,
        score: str | Sequence[str] | None = None,
        pred: str | Sequence[str] | None = None,
        scores: ClassScores | Sequence[ClassScores] | None = None,
        threshold: float | Sequence[float | None] | None = None,
        other_higher_is: Outcome | Sequence[Outcome | None] | None = None,
        other_score_is: ScoreIs | Sequence[ScoreIs | None] | None = None,
        missing_pred: MissingPred | None = None,
        by: By = None,
        average: Average | Literal["auto"] = "auto",
        average_over: Collection[object] | None = None,
        zero_division: float | None = None,
        ci: float = 0.95,
        ci_method: Method | None = None,
        resamples: int | None = None,
        seed: int | None = None,
    ) -> Query:
        """A row for each segment and metric: this model less another on the same rows.

        The test is paired: DeLong's for roc_auc and gini, McNemar's for accuracy and error rate,
        and by linearisation for the rest. The other model's scores are read as this one's only if
        both lie in [0, 1] or neither does. It gets `fixed` rows right that this model gets wrong,
        and `broken` rows wrong that this one gets right.

        For several other models, list their columns; each of their settings is then one for all or
        a list. The result names them in `other`, and `p_adjusted` allows for their number.

        Args:
            names: Metrics, as a list or with commas, or "all". Defaults to roc_auc and accuracy.
            score: The other model's column of scores.
            pred: The other model's column of predicted labels.
            scores: For several classes, the other model's column of scores for each label.
            threshold: The other model's threshold.
            other_higher_is: As `higher_is`, for the other model.
            other_score_is: As `score_is`, for the other model.
            missing_pred: "wrong" counts a labelled row that a model did not answer as its mistake,
                and "drop" leaves it out for both. Needed if over 1% were answered by only one.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            average: For several classes: "macro" (what "auto" takes), "micro" or "weighted"; for
                sets of labels also "samples", the mean of each row's own value.
            average_over: The classes to average. Confusing one with any other is still a mistake.
            zero_division: For several classes: the value of a class whose rate is undefined.
            ci: The level of the intervals.
            ci_method: "auto" linearises, but resamples small segments; "linear" linearises those
                too, and "bootstrap" always resamples.
            resamples: How many the bootstrap draws. Defaults to 1,000.
            seed: The same seed gives the same bootstrap on every engine. Defaults to 0.

        >>> ev.compare(score="score_logistic").collect()["test"].to_list()
        ['delong', 'mcnemar']
        """
        from polconf.analyses.compare import compare
        from polconf.analyses.compare.models import OtherModel

        data = self.predictions
        if missing_pred is not None:
            data = replace(data, task=self.task.of(self.task.source, missing_pred=missing_pred))
        model = {"score": score, "pred": pred, "scores": scores, "threshold": threshold}
        others = OtherModel.several(
            data.task, **model, higher_is=other_higher_is, score_is=other_score_is
        )
        confidence = Confidence.of(ci, ci_method=ci_method, resamples=resamples, seed=seed)
        return compare(
            data,
            others,
            names,
            by,
            self._averaging(average, zero_division, average_over),
            confidence,
        )

    @checks_keywords
    def audit(self, id: str | Iterable[str] | None = None, by: By = None) -> Query:
        """A row for each segment and kind of bad data in it. No value in the table stops it.

        Args:
            id: The column, or the columns, that should tell the rows apart.
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> ev.audit().collect().is_empty()
        True
        """
        from polconf.analyses.audit import Audit

        return Audit(self.predictions, by, id)

    @checks_keywords
    def check(
        self,
        rules: Rules = (),
        *,
        warn: str | Iterable[str] | None = None,
        by: By = None,
        min_n: int | None = None,
        max_missing: float | None = None,
        baseline: Any = None,
        id: str | Iterable[str] | None = None,
        per_class: bool | None = None,
        average: Average | None = None,
        average_over: Collection[object] | None = None,
        ci: float | None = None,
        seed: int | None = None,
        reference: object = None,
        against: Against | None = None,
    ) -> Verdict:
        """Runs at once, and is true only if every rule holds in every segment.

        Args:
            rules: Such as "recall >= 0.8", or the path of a `.toml` rule file, or a list of them.
                A keyword that is given wins over the file's.
            warn: More rules, which are reported but never keep the gate from passing.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            min_n: A value with fewer rows in its denominator is insufficient. Defaults to 30.
            max_missing: A segment is insufficient if a larger share of its rows lack the
                prediction, score or weight that a rule needs. Defaults to 0.01.
            baseline: For rules on drift and change, as in `drift`.
            id: For rules on `duplicate_id`, as in `audit`.
            per_class: Holds each class of a multiclass task to the rules on metrics.
            average: As in `metrics`.
            average_over: As in `metrics`.
            ci: The level for rules on `_low` and `_high`. Defaults to 0.95.
            seed: For intervals that are bootstrapped.
            reference: As in `disparity`, for rules on `_difference` and `_ratio`.
            against: Likewise, but it defaults to "best".

        >>> ev.check(["recall >= 0.55", "roc_auc >= 0.9"], by="sex").status
        'pass'
        """
        settings = dict(locals())
        from polconf.analyses.gates import GateRun
        from polconf.analyses.gates.rule_files import read_gate

        before = None if baseline is None else self._baseline(baseline)
        return GateRun(self.predictions, read_gate(rules, settings), before).verdict()

    @checks_keywords
    def drift(
        self,
        baseline: Any,
        names: Names = None,
        *,
        by: By = None,
        bins: int = 10,
        average: Average | Literal["auto"] = "auto",
        average_over: Collection[object] | None = None,
        ci: float | None = None,
        features: str | Iterable[str] | None = None,
        detail: bool = False,
        edges: Edges = None,
    ) -> Query:
        """A row for each segment: how far scores and predicted classes lie from the baseline's.

        Args:
            baseline: An evaluation, or a source with the same columns, read with the same options.
            names: Metrics to compare too, where both have labels. Defaults to the usual ones.
            by: The segments. Each window of time is compared with all of the baseline.
            bins: How many bins of equal size in the baseline, for PSI and Jensen-Shannon.
            average: As in `metrics`.
            average_over: As in `metrics`.
            ci: A level such as 0.95, which adds an interval for each change, and p-values.
            features: Columns to compare instead, in a row for each segment and feature.
            detail: Gives a row for each bin, with its share of each table.
            edges: Fixed upper ends for the bins: a list, or a list for each of some features.

        >>> ev.drift("datasets/adult.parquet").collect()["score_psi"].item()
        0.0
        """
        from polconf.analyses.drift import drift

        now, before = self.predictions, self._baseline(baseline)
        averaging, confidence = (
            self._averaging(average or "auto", None, average_over),
            Confidence.if_asked(ci),
        )
        return drift(
            now, before, names, by, bins, averaging, confidence, features, edges, detail=detail
        )

    def _averaging(
        self,
        average: Average | Literal["auto"],
        zero_division: float | None,
        over: Collection[object] | None,
    ) -> Averaging:
        if (average != "auto" or over is not None) and not self.task.has_classes:
            raise UsageError(
                f"{option('average' if over is None else 'average_over')} is for several classes. "
                "Drop it for the positive class's metrics, "
                f"or use {task_name('multiclass')} to average over both."
            )
        return Averaging(False, "macro" if average == "auto" else average, zero_division, over)

    @checks_keywords
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        by: By = None,
        rules: Rules | Verdict | None = None,
        metrics: Names = None,
        baseline: Any = None,
        challengers: Challengers | None = None,
        title: str = "Classifier report",
        id: str | Sequence[str] | None = None,
        ci: float | None = None,
        hide_below: int = 10,
    ) -> Path:
        """Writes a page that says what was found and holds no row of the data. Runs at once.

        Args:
            path: The file to write: `.html`, or `.xlsx` for the findings and the tables.
            by: The segments to compare.
            rules: What `check` takes, to be checked for each segment, or a result of `check`.
            metrics: The metrics of the summary and of the segments.
            baseline: As in `drift`. It adds a section on drift, and serves the rules.
            challengers: Other models on the same rows: their columns, or a dict from each one's
                name to its column or to the keywords that describe it to `compare`.
            title: The page's heading.
            id: The column that the audit searches for duplicates.
            ci: The level of the intervals, and of the rules on them. Defaults to 0.95.
            hide_below: Segments of fewer rows are counted but never named.

        >>> ev.report("report.html", by="sex", rules="recall >= 0.55").name
        'report.html'
        """
        from polconf import __version__
        from polconf.report import ReportOptions, write_report

        before = None if baseline is None else self._baseline(baseline)
        options = ReportOptions(by, rules, metrics, before, challengers, title, id, ci, hide_below)
        return write_report(self.predictions, path, options, __version__)

    def _baseline(self, baseline: Any) -> Predictions[Task]:
        if not isinstance(baseline, Evaluation):
            return self.options.baseline(baseline, self.predictions)
        if type(baseline) is not type(self):
            raise UsageError(
                f"The baseline is {type(baseline).__name__}, and this is "
                f"{type(self).__name__}. Describe both alike, or pass the baseline's source."
            )
        return baseline.predictions

    def __repr__(self) -> str:
        roles = (f"{role.removeprefix('raw_')}={name!r}" for role, name in self.task.reads.items())
        return f"<polconf {type(self).__name__}({', '.join(roles)}) on {self.engine.name}>"

    def _repr_html_(self) -> str:
        task = self.task
        columns = [
            (role.removeprefix("raw_"), name, task.source.dtype(name))
            for role, name in task.reads.items()
        ]
        read = columns_read(task.rows(self.predictions.segments(None)))
        sources = " and ".join(source.description for source in read)
        public = (name for name in dir(type(self)) if not name.startswith("_"))
        return notebook.card_html(
            f"polconf {type(self).__name__}",
            f"of {sources}, on {self.engine.name}.",
            notebook.table_html(("role", "column", "type"), columns),
            (name for name in public if callable(getattr(self, name))),
        )

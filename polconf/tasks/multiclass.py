"""A multiclass task: the classes, their order, their scores and the prediction from those."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from polconf.errors import option, task_name
from polconf.ir.steps import Aggregate, Filter, Rank, Select, Stack, Step, Table, derive, keep
from polconf.ir.terms import (
    FALSE,
    TRUE,
    Term,
    any_of,
    bucket,
    call,
    clip,
    coalesce,
    col,
    count,
    largest,
    lit,
    smallest,
    when,
)
from polconf.ir.vectors import ITEM, PLACE, label_at
from polconf.metrics.averages import mean_over_classes
from polconf.metrics.record import Metric
from polconf.metrics.registry import Request
from polconf.metrics.selection import DEFAULT_RANKING, DEFAULT_RATES
from polconf.tasks.class_scores import (
    CLASS_ORDER,
    ClassScoresAre,
    ScoredClasses,
    Scores,
    mapped_labels,
    require_coherent,
    score_columns,
)
from polconf.tasks.class_table import unknown_label_check
from polconf.tasks.columns import LARGEST_LOGIT, at_precision, listed_labels
from polconf.tasks.losses import bin_edges, loss_bin
from polconf.tasks.reduce import flag_columns
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Needs
from polconf.tasks.task import MASS, OUTSIDE_UNIT, PRED, TRUTH, Check, MissingPred
from polconf.tasks.vector_columns import Width

_TRUE_INDEX, _P_TRUE, _TOTAL = col("true_index"), col("p_true"), col("scores_total")


class MulticlassTask(ScoredClasses):
    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None = None,
        scores: Scores | None = None,
        labels: Iterable[object] | None = None,
        score_is: ClassScoresAre | None = None,
        missing_pred: MissingPred | None = None,
        weight: str | None = None,
        count: str | None = None,
        cluster: str | None = None,
        width: Width = None,
    ) -> None:
        require_coherent(pred, scores, score_is)
        columns = {"truth": truth, "pred": pred} | score_columns(scores)
        super().__init__(source, columns, weight, count, missing_pred, cluster)
        named = listed_labels(labels)
        self.settings |= {"scores": scores, "score_is": score_is}
        self.score_is, self.width = score_is, width
        self.read_labels(truth, pred, named or mapped_labels(scores))
        self.name_labels(named)
        self.is_ordered = self.labels is not None or self.label_type.kind != "text"
        if scores is not None:
            self._read_scores(scores)
        self.checks += self._label_checks()

    def _read_scores(self, scores: Scores) -> None:
        self.read_scores(scores)
        place = self.given.leader(self.definitions["top_score"])
        leader = when(self.definitions["has_score"], label_at(place, self.labels or ()))
        self.definitions |= {"leader": leader, _TOTAL.value: self.given.sum()}
        if not self.has_pred:
            self.definitions["pred"] = leader
        if self.score_is == "logit":
            self.derived = self._softmax()

    def _softmax(self) -> list[dict[str, Term]]:
        top, odds = self.top_score, col("odds_sum")
        # An infinite logit less itself would be NaN.
        gap = when(ITEM.eq(top), 0.0, clip(ITEM - top, -LARGEST_LOGIT, 0.0))
        return [
            self.vector.mapped(call("exp", gap)),
            {odds.value: self.vector.sum()},
            self.vector.mapped(ITEM / odds) | {top.value: 1.0 / odds, _TOTAL.value: odds / odds},
        ]

    def _label_checks(self) -> list[Check]:
        if self.labels_are_named or self.has_scores:
            assert self.labels is not None
            given_as = (
                "scores" if "score_0" in self.dtypes and not self.labels_are_named else "labels"
            )
            return [unknown_label_check(self.labels, [*map(col, self.given_roles)], given_as)]
        if (fraction := self.label_type.is_fraction(PRED)) == FALSE:
            return []
        message = (
            f"pred holds fractions such as {{found}}. If they are scores, give them as "
            f"{option('scores')}; if they are classes, name them in {option('labels')}."
        )
        return [Check("pred", count(fraction) > 0, message, [when(fraction, PRED)])]

    @property
    def leader(self) -> Term:
        """The class with the highest score. A tie goes to the first in class order."""
        return col("leader")

    @property
    def probability_check(self) -> Check:
        # Each score may have been rounded to two decimals.
        slack = min(0.005 * self.vector.width, 0.1) + 1e-9
        wrong = OUTSIDE_UNIT | (self.has("score") & (call("abs", _TOTAL - 1.0) > slack))
        return Check(
            "probability",
            count(wrong) > 0,
            "This needs probabilities, each in [0, 1] and summing to 1, but some rows hold other "
            f"scores, with sums such as {{found}}. If they are logits, give "
            f"{option('score_is', 'logit')}; else ask for a ranking metric.",
            [when(wrong, _TOTAL)],
        )

    def score_checks(self, asked: Request) -> list[Check]:
        if self.score_is in ("logit", "raw"):
            return []
        if asked.metric.needs_probabilities:
            return [self.probability_check]
        if asked.metric.kind not in ("ranking", "pairs"):
            return []
        message = (
            "Some class scores lie outside [0, 1], and logits rank otherwise than their "
            f"probabilities. Give {option('score_is', 'logit')} for logits, or "
            f"{option('score_is', 'raw')} to rank the scores as they are."
        )
        return [Check("range", count(OUTSIDE_UNIT) > 0, message, [])]

    def _default_metrics(self, *, per_class: bool) -> Sequence[str]:
        return (*DEFAULT_RATES, *DEFAULT_RANKING) if self.has_scores else DEFAULT_RATES

    def _why_unsupported(self, metric: Metric, *, per_class: bool) -> str | None:
        if metric.kind == "sets":
            return f"is for lists of labels. Use {task_name('multilabel')}."
        if metric.of_scores and not self.has_scores:
            return f"needs a score for each class. Give {option('scores')}."
        if metric.needs_probabilities and self.score_is == "raw":
            return f"needs probabilities, which scores with {option('score_is', 'raw')} are not."
        if metric.needs_order and not (self.is_ordered or per_class):
            return (
                f"needs the order of the classes. Give {option('labels')} in that order, "
                "or an Enum column."
            )
        if metric.needs_order and self.unanswered_is_wrong:
            return f"cannot say how far off an unanswered row is. Drop {option('missing_pred')}."
        return None

    @property
    def _true_class(self) -> list[dict[str, Term]]:
        return [{"true_index": self.place_of(TRUTH)}, {"p_true": self.vector.at(_TRUE_INDEX)}]

    def loss_columns(self, losses: Sequence[Request]) -> list[dict[str, Term]]:
        ahead = (ITEM > _P_TRUE) | (ITEM.eq(_P_TRUE) & (_TRUE_INDEX > PLACE))
        dtype = None if self.derived else self.dtypes["score"]
        columns = {"p": self.top_score, "squares": self.vector.sum(ITEM * ITEM)}
        columns |= {"classes_ahead": self.vector.count(ahead)} | {
            loss_bin(r): bucket(self.top_score, [at_precision(e, dtype) for e in bin_edges(r)])
            for r in losses
            if r.metric.binned
        }
        return [*self._true_class, columns]

    def row_loss(self, asked: Request) -> Term:
        ahead = col("classes_ahead")
        return asked.multiclass_term.substitute({"rank": ahead, "y": when(ahead.eq(0.0), 1.0, 0.0)})

    def columns_read_by(self, metric: Metric) -> dict[str, Term]:
        if not metric.of_scores:
            return super().columns_read_by(metric)
        true_index = self.place_of(TRUTH).substitute(self.typed_labels())
        return {"true_index": true_index} | self.each_score()

    def truth_of_class(self) -> tuple[dict[str, Term], list[str], Term]:
        # An unknown label is a fault, which is raised once the query has run.
        place = coalesce(self.place_of(TRUTH), -1)
        return {"true_place": place}, [], col("true_place").eq(CLASS_ORDER)

    def _records(
        self, cells: Step, keys: Sequence[str], prefixes: Sequence[str], needs: Needs
    ) -> Step:
        """Two records of each cell: one for its true class and one for its predicted class."""
        hit, zero = TRUTH.eq(PRED), lit(0.0)
        used = any_of(col(f"{prefix}mass") > 0.0 for prefix in prefixes)
        of_truth, of_pred = {"label": when(used, TRUTH)}, {"label": when(used, PRED)}
        if needs.averaging.per_class:
            of_truth["label"] = when(used | (col("support") > 0.0), TRUTH)
        for prefix in prefixes:
            mass, tp, fp, fn = (prefix + name for name in ("mass", "tp", "fp", "fn"))
            missed = when(TRUTH.ne(PRED) | PRED.is_null(), col(mass), 0.0)
            of_truth |= {tp: when(hit, col(mass), 0.0), fp: zero, fn: missed}
            of_pred |= {tp: zero, fp: when(hit, 0.0, col(mass)), fn: zero}
        distances = any(asked.metric.needs_order for asked in needs.metrics.asked)
        shared = keep([*keys, *flag_columns(cells), *(["truth", "pred"] if distances else [])])
        once = keep([name for name in cells.names if name not in {*shared, "truth", "pred"}])
        variants = [shared | of_truth | once, shared | of_pred | dict.fromkeys(once, lit(0))]
        records = Stack(cells, variants, "class_records")
        return self._with_distances(records, keys, needs) if distances else records

    def _with_distances(self, records: Step, keys: Sequence[str], needs: Needs) -> Step:
        placed, pair = self._placed(records, needs), [*keys, "truth", "pred"]
        gap = largest(col("i")).over(pair) - smallest(col("i")).over(pair)
        spanned = derive(placed, {"gap": gap}, "spanned_records")
        names = [name for name in records.names if name not in ("truth", "pred")]
        distance = MASS * col("gap")
        penalties = {"distance": distance, "squared_distance": distance * col("gap")}
        return Select(spanned, keep(names) | penalties, "distances")

    def _placed(self, step: Step, needs: Needs) -> Step:
        placed = self.class_places(step, needs)
        return derive(placed, {"i": coalesce(col("i"), 0).cast("double")}, "placed")

    def _for_averages(self, table: Step, needs: Needs) -> Step:
        is_ordinal = any(asked.metric.needs_order for asked in needs.metrics.asked)
        return self._placed(table, needs) if is_ordinal else table

    def _other_averages(self, rows: Step, segments: Segments, needs: Needs) -> list[Step]:
        parts, pairs = super()._other_averages(rows, segments, needs), needs.metrics.of("pairs")
        return (
            [*parts, self._over_pairs(rows, segments, pairs, needs.averaging)] if pairs else parts
        )

    def _over_pairs(
        self, rows: Step, segments: Segments, asked: Sequence[Request], averaging: Averaging
    ) -> Step:
        """For each ordered pair of classes, one's score ranks its rows against the other's."""
        for columns in self._true_class:
            rows = derive(rows, columns, "true_scores")
        each, _ = self.ranked_rows(rows, segments, per_class=True, carry=["true_index", "p_true"])
        shared = keep([*segments.names, *(["mass"] if self.has_mass else [])])
        variants = [
            {"one": _TRUE_INDEX, "other": CLASS_ORDER, "score": _P_TRUE, "actual": TRUE},
            {"one": CLASS_ORDER, "other": _TRUE_INDEX, "score": col("score"), "actual": FALSE},
        ]
        rivals = Filter(each, _TRUE_INDEX.ne(CLASS_ORDER), "rivals")
        pairs = Rank(
            Stack(rivals, [shared | one for one in variants], "pairs"),
            [*segments.names, "one", "other"],
            {r.slot: r.multiclass_term for r in asked},
        )
        means = {r.slot: mean_over_classes(col(r.slot), "macro", TRUE) for r in asked}
        return Aggregate(
            self.only_chosen(pairs, averaging, "one"), segments.names, means, "pair_means"
        )

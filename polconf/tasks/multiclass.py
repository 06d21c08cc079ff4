"""A multiclass task: the classes, their order, their scores and the prediction from those."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

from polconf.errors import Limit, UsageError, listing, option, require_choice, task_name
from polconf.ir.plan import Fault
from polconf.ir.steps import Aggregate, Filter, Join, Rank, Select, Stack, Step, Table, derive, keep
from polconf.ir.terms import (
    FALSE,
    TRUE,
    Term,
    add_up,
    all_of,
    any_of,
    bucket,
    call,
    cases,
    clip,
    coalesce,
    col,
    count,
    largest,
    lit,
    position,
    smallest,
    unsigned_zero,
    when,
)
from polconf.metrics.averages import mean_over_classes
from polconf.metrics.record import SCORED, Metric
from polconf.metrics.registry import Request
from polconf.metrics.selection import DEFAULT_RANKING, DEFAULT_RATES
from polconf.tasks.class_table import ClassTask, unknown_label_check
from polconf.tasks.columns import LARGEST_LOGIT, at_precision, listed_labels
from polconf.tasks.reduce import flag_columns, reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Needs, prefix_of
from polconf.tasks.task import (
    MASS,
    OUTSIDE_UNIT,
    PRED,
    TRUTH,
    Check,
    MissingPred,
    bin_edges,
    loss_bin,
)

ClassScoresAre = Literal["probability", "logit", "raw"]
SCORED_CLASSES = Limit(1_000, "classes with scores", "Evaluate the predicted labels alone.")


class MulticlassTask(ClassTask):
    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None = None,
        scores: Mapping[Any, str] | None = None,
        labels: Iterable[object] | None = None,
        score_is: ClassScoresAre | None = None,
        missing_pred: MissingPred | None = None,
        weight: str | None = None,
        count: str | None = None,
    ) -> None:
        _require_coherent(pred, scores, score_is)
        scored = {f"score_{i}": column for i, column in enumerate((scores or {}).values())}
        super().__init__(
            source, {"truth": truth, "pred": pred} | scored, weight, count, missing_pred
        )
        named = listed_labels(labels)
        self.settings |= {"scores": scores, "score_is": score_is}
        self.score_is = score_is
        self.read_labels(truth, pred, named or listed_labels(scores) or [])
        self.name_labels(named)
        self.is_ordered = self.labels is not None or self.label_type.kind != "text"
        self.scores: dict[Any, Term] = {}
        """For each class, its score in a clean row. Logits have become probabilities."""
        if scores is not None:
            self._read_scores(scores)
        self.checks += self._label_checks()

    def _read_scores(self, scores: Mapping[Any, str]) -> None:
        columns = dict(zip(self.label_type.values(scores, "scores"), scores.values(), strict=True))
        order = self.labels or ()
        if self.labels_are_named and set(order) != set(columns):
            odd = listing(sorted(set(order) ^ set(columns)))
            raise UsageError(
                f"{option('labels')} and {option('scores')} disagree on {odd}. "
                "Name the same classes in both."
            )
        self.labels = (
            *(label for label in order if label in columns),
            *sorted(set(columns) - set(order)),
        )
        self.scores = {label: col(f"score_{index}") for index, label in enumerate(self.labels)}
        given = {s.value: self.read_double(s.value, columns[k]) for k, s in self.scores.items()}
        present = all_of(score.is_number() for score in given.values())
        outside = any_of((score < 0.0) | (score > 1.0) for score in given.values())
        self.definitions |= given | {"has_score": present, "outside_unit": present & outside}
        if not self.has_pred:
            predicted = when(self.has("score"), self.leader)
            self.definitions["pred"] = predicted.substitute(self.definitions)
        if self.score_is == "logit":
            self.derived = self._softmax()

    def _softmax(self) -> list[dict[str, Term]]:
        scores, top = list(self.scores.values()), col("top_logit")
        # An infinite logit less itself would be NaN.
        gaps = (when(s.eq(top), 0.0, clip(s - top, -LARGEST_LOGIT, 0.0)) for s in scores)
        return [
            {"top_logit": self.top_score},
            {s.value: call("exp", gap) for s, gap in zip(scores, gaps, strict=True)},
            {"odds_sum": add_up(scores)},
            {score.value: score / col("odds_sum") for score in scores},
        ]

    def _label_checks(self) -> list[Check]:
        if self.labels_are_named or self.scores:
            assert self.labels is not None
            given_as = "labels" if self.labels_are_named else "scores"
            return [unknown_label_check(self.labels, [*map(col, self.given_roles)], given_as)]
        if (fraction := self.label_type.is_fraction(PRED)) == FALSE:
            return []
        message = (
            f"pred holds fractions such as {{found}}. If they are scores, give them as "
            f"{option('scores')}; if they are classes, name them in {option('labels')}."
        )
        return [Check("pred", count(fraction) > 0, message, [when(fraction, PRED)])]

    @property
    def top_score(self) -> Term:
        return call("greatest", *self.scores.values())

    @property
    def leader(self) -> Term:
        """The class with the highest score. A tie goes to the first in class order."""
        return call("pick", call("arg_greatest", *self.scores.values()), *self.scores)

    @property
    def probability_check(self) -> Check:
        scores = list(self.scores.values())
        # Each score may have been rounded to two decimals.
        slack = min(0.005 * len(scores), 0.1) + 1e-9
        wrong = OUTSIDE_UNIT | (self.has("score") & (call("abs", add_up(scores) - 1.0) > slack))
        return Check(
            "probability",
            count(wrong) > 0,
            "This needs probabilities, each in [0, 1] and summing to 1, but some rows hold other "
            f"scores, with sums such as {{found}}. If they are logits, give "
            f"{option('score_is', 'logit')}; else ask for a ranking metric.",
            [when(wrong, add_up(scores))],
        )

    def score_checks(self, asked: Request) -> list[Check]:
        """What must hold for the scores to suit one metric."""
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
        return (*DEFAULT_RATES, *DEFAULT_RANKING) if self.scores else DEFAULT_RATES

    def _why_unsupported(self, metric: Metric, *, per_class: bool) -> str | None:
        if metric.kind == "sets":
            return f"is for lists of labels. Use {task_name('multilabel')}."
        if metric.of_scores and not self.scores:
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
    def _true_class(self) -> dict[str, Term]:
        return {
            "p_true": cases((TRUTH.eq(label), score) for label, score in self.scores.items()),
            "true_index": position(TRUTH, list(self.scores)),
        }

    def loss_columns(self, losses: Sequence[Request]) -> list[dict[str, Term]]:
        scores, p_true = list(self.scores.values()), col("p_true")
        first = self._true_class | {"p": self.top_score, "squares": add_up(s * s for s in scores)}
        ahead = (
            when((score > p_true) | (score.eq(p_true) & (col("true_index") > index)), 1.0, 0.0)
            for index, score in enumerate(scores)
        )
        dtype = None if self.derived else self.dtypes["score_0"]
        second = {"classes_ahead": add_up(ahead)} | {
            loss_bin(r): bucket(col("p"), [at_precision(e, dtype) for e in bin_edges(r)])
            for r in losses
            if r.metric.binned
        }
        return [first, second]

    def row_loss(self, asked: Request) -> Term:
        ahead = col("classes_ahead")
        return asked.multiclass_term.substitute({"rank": ahead, "y": when(ahead.eq(0.0), 1.0, 0.0)})

    def columns_read_by(self, metric: Metric) -> dict[str, Term]:
        if not metric.of_scores:
            return super().columns_read_by(metric)
        true_index = self._true_class["true_index"].substitute(self.typed_labels())
        return {"true_index": true_index} | {
            s.value: unsigned_zero(s) for s in self.scores.values()
        }

    def _stacked(
        self,
        rows: Step,
        segments: Segments,
        variants: Sequence[dict[str, Term]],
        carry: Sequence[str] = (),
    ) -> Step:
        shared = keep([*segments.keys, *(["mass"] if self.has_mass else []), *carry])
        used = Filter(rows, self.complete(SCORED), "complete_rows")
        return segments.expand(Stack(used, [shared | one for one in variants], "scored_rows"))

    def ranked_rows(
        self, rows: Step, segments: Segments, *, per_class: bool, carry: Sequence[str] = ()
    ) -> tuple[Step, list[str]]:
        apart = ["class_order"] if per_class else []
        variants = [
            {"score": score, "actual": TRUTH.eq(label)} | dict.fromkeys(apart, lit(index))
            for index, (label, score) in enumerate(self.scores.items())
        ]
        return self._stacked(rows, segments, variants, carry), [*segments.names, *apart]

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

    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        metrics, keys, rows = needs.metrics, segments.names, self.rows(segments)
        parts: list[Step] = []
        faults, losses = self.faults(), metrics.of("loss")
        checks = [
            *{c.name: c for asked in metrics.asked for c in self.score_checks(asked)}.values()
        ]
        # The checks ride on the scan that reads the scores anyway, if there is one.
        with_counts = [] if losses else checks
        if needs.averaging.per_class:
            table, faults = self.class_table(rows, segments, needs, with_counts)
            parts.append(self.each_class(table, segments, needs))
            if ranking := needs.rank_terms():
                scored, by = self.ranked_rows(rows, segments, per_class=True)
                parts[0] = Join(parts[0], Rank(scored, by, ranking), by)
        elif metrics.of("count", "rate"):
            table, faults = self.class_table(rows, segments, needs, with_counts)
            if any(asked.metric.needs_order for asked in metrics.asked):
                table = self._placed(table, needs)
            parts.append(self.over_classes(table, segments, needs))
        if not parts or losses:
            parts.append(self._of_scores(rows, segments, needs, checks, alone=not parts))
        if metrics.of("ranking") and not needs.averaging.per_class:
            parts.append(self._mean_ranking(rows, segments, needs))
        if pairs := metrics.of("pairs"):
            parts.append(self._over_pairs(rows, segments, pairs))
        step = parts[0]
        for part in parts[1:]:
            step = Join(step, part, keys)
        for check in checks:
            affected = [asked for asked in metrics.asked if check in self.score_checks(asked)]
            step, more = self._voiding(step, metrics, check, affected)
            faults += more
        return step, faults

    def _of_scores(
        self, rows: Step, segments: Segments, needs: Needs, checks: Sequence[Check], *, alone: bool
    ) -> Step:
        """The losses and the checks on the scores, and with `alone` the segment's sizes too."""
        losses, used = needs.metrics.of("loss"), self.complete(SCORED)
        for columns in self.loss_columns(losses) if losses else ():
            rows = derive(rows, columns, "loss_rows")
        values = {asked.slot: self.loss(asked) for asked in losses}
        for asked in losses:
            if asked in needs.variances and asked.metric.statistic == "share of rows":
                values[f"{prefix_of(SCORED)}mass"] = self.mass(used)
                if self.weighted:
                    values[f"squared_{asked.slot}"] = self.loss(asked, "squares")
                    values[f"{prefix_of(SCORED, 'squares')}mass"] = self.mass(used, "squares")
        values |= self.segment_sizes(needs) if alone else {}
        cells = [*self.cell_columns, *(name for name in rows.names if name.startswith("loss_bin_"))]
        step = reduce_rows(self, rows, segments, values, checks, cell_columns=cells)
        shown = [*segments.names, *values, *(check.column for check in checks)]
        return step if alone else Select(step, keep(shown), "losses")

    def _mean_ranking(self, rows: Step, segments: Segments, needs: Needs) -> Step:
        average, terms = needs.averaging.average, needs.rank_terms(averaged=True)
        scored, keys = self.ranked_rows(rows, segments, per_class=average != "micro")
        if average == "micro":
            return Rank(scored, keys, terms)
        ranked = Rank(scored, keys, terms | {"support": largest(col("positives"))})
        means = {
            name: mean_over_classes(col(name), average, TRUE, col("support")) for name in terms
        }
        return Aggregate(ranked, segments.names, means, "class_means")

    def _over_pairs(self, rows: Step, segments: Segments, asked: Sequence[Request]) -> Step:
        """For each ordered pair of classes, one's score ranks its rows against the other's."""
        own, variants = col("true_index"), []
        for index, score in enumerate(self.scores.values()):
            variants += [
                {"one": own, "other": lit(index), "score": col("p_true"), "actual": TRUE},
                {"one": lit(index), "other": own, "score": score, "actual": FALSE},
            ]
        stacked = self._stacked(derive(rows, self._true_class, "true_scores"), segments, variants)
        pairs = Rank(
            Filter(stacked, col("one").ne(col("other"))),
            [*segments.names, "one", "other"],
            {r.slot: r.multiclass_term for r in asked},
        )
        means = {r.slot: mean_over_classes(col(r.slot), "macro", TRUE) for r in asked}
        return Aggregate(pairs, segments.names, means, "pair_means")


def _require_coherent(pred: str | None, scores: object, score_is: str | None) -> None:
    if pred is None and scores is None:
        raise UsageError(
            f"There is nothing to evaluate. Give {option('pred')}, {option('scores')} or both."
        )
    if score_is is not None:
        require_choice("score_is", score_is, get_args(ClassScoresAre))
        if scores is None:
            raise UsageError(f"{option('score_is')} describes scores. Give {option('scores')} too.")
    if scores is None:
        return
    if not isinstance(scores, Mapping) or len(scores) < 2:
        raise UsageError(
            f"{option('scores')} maps each of 2 or more labels to its column, "
            "such as {'cat': 'p_cat', 'dog': 'p_dog'}."
        )
    SCORED_CLASSES.require(len(scores))

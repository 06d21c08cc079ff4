"""A binary task: what its score means, and which rows are predicted positive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, cast, get_args

import polars as pl

from polconf.errors import UsageError, option, require_choice, task_name
from polconf.ir.plan import Fault, Output
from polconf.ir.steps import Filter, Join, Rank, Select, Stack, Step, Table, derive, keep
from polconf.ir.terms import (
    TRUE,
    Term,
    add_up,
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
    smallest,
    unsigned_zero,
    when,
)
from polconf.metrics.averages import filled
from polconf.metrics.rates import FAVOURABLE_IF_NEGATIVE, FAVOURABLE_RATE
from polconf.metrics.record import (
    ANSWERED,
    CLASSIFIED,
    COUNTS,
    HAS_SCORE,
    SCORED,
    Metric,
    Role,
    Roles,
    outcomes,
)
from polconf.metrics.registry import Request
from polconf.metrics.selection import DEFAULT_RANKING, DEFAULT_RATES, MetricSelection, Names
from polconf.tasks.binary_labels import BinaryLabels
from polconf.tasks.columns import LARGEST_LOGIT, at_precision, plain, require_number
from polconf.tasks.losses import bin_edges, loss_bin
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.segments import SEGMENTS, Segments
from polconf.tasks.summary import Measure, Needs, over_counts, prefix_of, size_column
from polconf.tasks.task import (
    FOUND_LABELS,
    MASS,
    OUTSIDE_UNIT,
    PRED,
    TRUTH,
    Check,
    MissingPred,
    Task,
)
from polconf.tasks.vector_columns import item_type, read_positive_score

Outcome = Literal["positive", "negative"]
ScoreIs = Literal["probability", "logit", "confidence", "raw"]
SCORE = col("score")
_MIRROR = dict(zip(COUNTS, reversed(COUNTS), strict=True))


class BinaryTask(Task):
    # Up to here, the scan goes on to an error that shows the labels.
    label_limit = replace(FOUND_LABELS, most=SEGMENTS.most)
    has_classes = False

    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None = None,
        score: str | None = None,
        threshold: float | str | None = None,
        positive: object = None,
        higher_is: Outcome = "positive",
        score_is: ScoreIs | None = None,
        favourable: Outcome | None = None,
        missing_pred: MissingPred | None = None,
        weight: str | None = None,
        count: str | None = None,
        cluster: str | None = None,
    ) -> None:
        _require_coherent(pred, score, threshold, higher_is, score_is)
        if favourable is not None:
            require_choice("favourable", favourable, get_args(Outcome))
        self.cut_by_row = isinstance(threshold, str | pl.Expr)
        """Whether each row has its own threshold, in a column."""
        columns = {"truth": truth, "pred": pred, "score": score}
        columns["threshold"] = cast("str", threshold) if self.cut_by_row else None
        super().__init__(source, columns, weight, count, missing_pred, cluster)
        self.settings |= {"score": score, "threshold": threshold, "positive": positive}
        self.settings |= {"higher_is": higher_is, "score_is": score_is, "favourable": favourable}
        self.score_is, self.favourable = score_is, favourable
        self.sign = 1.0 if higher_is == "positive" else -1.0
        if threshold is not None and not self.cut_by_row:
            self.threshold = require_number("threshold", threshold)
        elif threshold is None and pred is None and self.has_probabilities:
            self.threshold = 0.0 if score_is == "logit" else 0.5
        self.read_labels(truth, pred, [1 if positive is None else plain(positive)])
        self.two_labels = BinaryLabels(self, positive)
        self.checks += self.two_labels.checks
        if score is not None:
            self._read_score(score)

    def _read_score(self, column: str) -> None:
        is_list = item_type(self.source.dtype(self.source.resolve(column, "score"))) is not None
        given = score = self._read_list(column) if is_list else self.read_double("score", column)
        self._compared = SCORE
        if self.score_is == "confidence":
            flagged = self.two_labels.is_positive(self.definitions["pred"])
            score = cases([(flagged, given), (~flagged, 1.0 - given)])
        elif self.dtypes["score"] is None:
            # With no schema, Polars still knows the column's precision; SQL takes it for a double.
            self.definitions["comparable_score"] = call("comparable", col("raw_score"))
            self._compared = col("comparable_score")
        self.definitions |= {"score": score, "has_score": score.is_number()}
        self.definitions["outside_unit"] = given.is_number() & ((given < 0.0) | (given > 1.0))
        if self.threshold is not None:
            self.definitions["flagged"] = self._reaches(self.threshold).substitute(self.definitions)
        elif self.cut_by_row:
            self._read_thresholds(score, self.settings["threshold"])

    def _read_thresholds(self, score: Term, column: str) -> None:
        self.definitions["threshold"] = edge = self.read_double("threshold", column)
        lenient = self.oriented(edge)
        if [self.dtypes["score"], self.dtypes["threshold"]].count(pl.Float32()) == 1:
            # So that 0.7 reaches 0.7, whichever of them is the Float32.
            lenient *= when(lenient > 0.0, 1.0 - 2.0**-24, 1.0 + 2.0**-24)
        known = score.is_number() & edge.is_number()
        self.definitions["flagged"] = when(known, self.oriented(score) >= lenient)

    def _read_list(self, column: str) -> Term:
        """Of two scores, the first is the lower label's, as `predict_proba` has it."""
        positive, labels = self.two_labels.positive, [*map(col, self.label_roles)]
        is_first, takes_two = positive in (0, -1), self.sign > 0 and self.score_is != "confidence"
        score = read_positive_score(self, column, is_first=is_first, takes_two=takes_two)
        if self.two_labels.is_named and self.label_type.kind != "bool":
            beyond = (label < positive if is_first else label > positive for label in labels)
            failed = (count(col("score_width").eq(2)) > 0) & (count(any_of(beyond)) > 0)
            message = (
                f"The labels are {{found}}, so it is not clear which of the two scores in "
                f"{column!r} is that of {positive!r}. Give that score alone, or use "
                f"{task_name('multiclass')} with {option('labels')} in the order of the scores."
            )
            self.checks.append(Check("score_order", failed, message, labels))
        return score

    # Scores.

    @property
    def has_probabilities(self) -> bool:
        """Whether the scores stand for probabilities, unless their values show otherwise."""
        return self.sign > 0 if self.score_is is None else self.score_is != "raw"

    def require_score(self, what: str) -> None:
        if not self.has_scores:
            raise UsageError(f"{what} needs scores. Give {option('score')}.")

    def why_no_probabilities(self) -> str | None:
        if self.has_probabilities:
            return None
        said = option("score_is", "raw") if self.score_is else option("higher_is", "negative")
        return f"needs probabilities, which scores with {said} are not. Ask for a ranking metric."

    def oriented(self, score: Term) -> Term:
        """A score for which higher means positive, and back."""
        return score if self.sign > 0 else 0.0 - score

    def probability(self, oriented: Term) -> Term:
        """That of the positive class, from an oriented score."""
        if self.score_is == "logit":
            return 1.0 / (1.0 + call("exp", clip(-oriented, -LARGEST_LOGIT, LARGEST_LOGIT)))
        return oriented if self.sign > 0 else 1.0 + oriented

    @property
    def score_scale(self) -> object:
        return self.score_is == "logit", self.sign

    @property
    def top_probability(self) -> Term | None:
        return self.probability(self.oriented(SCORE)) if self.has_probabilities else None

    @property
    def row_probability(self) -> Term:
        """What a clean row adds to a sum of probabilities."""
        return self.probability(self.oriented(SCORE))

    def edge(self, threshold: float) -> float:
        """The oriented score from which rows pass the threshold."""
        return self.sign * at_precision(threshold, self.dtypes["score"])

    def _reaches(self, threshold: float) -> Term:
        edge = at_precision(threshold, self.dtypes["score"])
        return self._compared >= edge if self.sign > 0 else self._compared <= edge

    def thresholds_passed(self, thresholds: Sequence[float]) -> Term:
        """For a clean row, given distinct thresholds from the most lenient."""
        if self._compared != SCORE and len(thresholds) <= 100:
            return add_up([lit(0), *(when(self._reaches(t), 1, 0) for t in thresholds)])
        return bucket(self.oriented(SCORE), [*map(self.edge, thresholds)])

    def probability_bin(self, edges: Sequence[float]) -> Term:
        """How many of the rising edges a clean row's probability has reached."""
        probability = self.probability(self.oriented(SCORE))
        if probability == SCORE:
            return self.thresholds_passed(edges)
        return bucket(when(self.has("score"), probability), edges)

    @property
    def cells_by_threshold(self) -> list[str]:
        """The cell columns where `passed` takes the place of a prediction."""
        return [*(name for name in self.cell_columns if name != "flagged"), "passed"]

    # Predictions.

    def has(self, role: Role | Literal["weight"]) -> Term:
        return (
            col("flagged").not_null() if role == "pred" and self.cut_by_row else super().has(role)
        )

    def why_no_threshold(self) -> str | None:
        if self.has_pred or self.threshold is not None or self.cut_by_row:
            return None
        said = option("score_is", "raw") if self.score_is else option("higher_is", "negative")
        return (
            f"needs a threshold, and {said} has no default threshold. Give {option('threshold')}."
        )

    @property
    def actual(self) -> Term:
        return self.two_labels.is_positive(TRUTH)

    @property
    def answer(self) -> Term:
        """Whether the model said positive, for a row that it answered."""
        if reason := self.why_no_threshold():
            raise UsageError(f"This {reason}")
        return self.two_labels.is_positive(PRED) if self.has_pred else col("flagged")

    @property
    def answered_class(self) -> Output:
        return Output("label", when(self.answer, "positive", "negative"), pl.String())

    @property
    def predicted(self) -> Term:
        """The answer or, for an unanswered row that counts as a mistake, the wrong one."""
        if self.unanswered_is_wrong:
            return when(self.has("pred"), self.answer, ~self.actual)
        return self.answer

    @property
    def hit(self) -> Term:
        return coalesce(self.actual.eq(self.predicted), False)

    def counts(self, roles: Roles, measure: Measure = "mass") -> dict[str, Term]:
        """Aggregates for the four counts. A role that is not needed is taken to be positive."""
        used, zero = self.complete(roles), lit(0.0)
        if roles == CLASSIFIED:
            # A null label is in no cell, which spares each row two tests.
            answered = TRUE if self.has_pred or self.unanswered_is_wrong else self.has("pred")
            used = used if self.other else answered & self.has("weight")
            cells = outcomes(self.actual, self.predicted)
        elif roles == HAS_SCORE:
            cells = {"tp": TRUE}
        elif roles == ANSWERED:
            cells = {"tp": self.predicted, "fn": ~self.predicted}
        else:
            cells = {"tp": self.actual, "fp": ~self.actual}
        return {n: self.mass(cells[n] & used, measure) if n in cells else zero for n in COUNTS}

    # Checks.

    def _range_check(self, name: str, consequence: str) -> Check:
        message = f"Scores such as {{found}} lie outside [0, 1], {consequence}"
        return Check(name, count(OUTSIDE_UNIT) > 0, message, [when(OUTSIDE_UNIT, SCORE)])

    @property
    def probability_checks(self) -> list[Check]:
        """What must hold for scores that the user has not described to be probabilities."""
        if self.score_is is not None:
            return []
        cure = f"For logits give {option('score_is', 'logit')}, or ask for a ranking metric."
        return [self._range_check("probability", f"and this needs probabilities. {cure}")]

    def checks_for(self, roles: Iterable[Role]) -> list[Check]:
        from_scores = "pred" in roles and not self.has_pred
        if self.score_is in ("probability", "confidence") and (from_scores or "score" in roles):
            cure = f"Correct the scores or {option('score_is')}."
            return [self._range_check("range", f"so they are no {self.score_is}. {cure}")]
        checks = []
        if self.score_is is None and from_scores and self.settings["threshold"] is None:
            cure = f"Give {option('threshold')}. For logits, give {option('score_is', 'logit')}."
            checks.append(self._range_check("threshold", f"so 0.5 is no default threshold. {cure}"))
        if self.score_is is None and "score" in roles and self.has_pred and self.sign > 0:
            checks.append(self._confidence_check())
        return checks

    def _confidence_check(self) -> Check:
        scored = self.has("score")
        in_upper_half = (smallest(SCORE, scored) >= 0.5) & (largest(SCORE, scored) <= 1.0)
        overlap = largest(SCORE, scored & ~self.answer) >= smallest(SCORE, scored & self.answer)
        message = (
            "The score is at least 0.5 whatever is predicted, as the probability of the predicted "
            f"label would be. If it is that, give {option('score_is', 'confidence')}; if it is the "
            f"probability of the positive class, {option('score_is', 'probability')}."
        )
        return Check("confidence", in_upper_half & overlap, message, [])

    # Metrics.

    def _default_metrics(self, *, per_class: bool) -> Sequence[str]:
        return (*DEFAULT_RATES, *DEFAULT_RANKING) if self.has_scores else DEFAULT_RATES

    def _why_unsupported(self, metric: Metric, *, per_class: bool) -> str | None:
        if metric.formula is None:
            tasks = f"{task_name('multiclass')} or {task_name('multilabel')}"
            return f"is for several classes or labels. Use {tasks}."
        if metric.of_scores and not self.has_scores:
            return f"needs scores. Give {option('score')}."
        return self.why_no_probabilities() if metric.needs_probabilities else None

    def select(
        self, names: Names, *, per_class: bool = False, has_threshold: bool = False
    ) -> MetricSelection:
        found = super().select(names, per_class=per_class, has_threshold=has_threshold)
        if self.favourable != "negative":
            return found
        turned = {FAVOURABLE_RATE: FAVOURABLE_IF_NEGATIVE}
        asked = [replace(r, metric=turned.get(r.metric, r.metric)) for r in found.asked]
        return replace(found, asked=asked)

    def loss_columns(self, losses: Sequence[Request]) -> list[dict[str, Term]]:
        binned = (asked for asked in losses if asked.metric.binned)
        return [{loss_bin(asked): self.probability_bin(bin_edges(asked)) for asked in binned}]

    def row_loss(self, asked: Request) -> Term:
        meanings = {"y": when(self.actual, 1.0, 0.0), "p": self.row_probability}
        return asked.term.substitute(meanings)

    def columns_read_by(self, metric: Metric) -> dict[str, Term]:
        actual = self.actual if "truth" in metric.roles else TRUE
        if metric.of_scores:
            return {"actual": actual, "score": unsigned_zero(self.oriented(SCORE))}
        return {"actual": actual, "flagged": self.predicted if "pred" in metric.roles else TRUE}

    def scored(self, rows: Step, segments: Segments, carry: Sequence[str] = ()) -> Step:
        """The input of a `Sweep` or `Rank`."""
        columns = keep(segments.keys) | {"score": self.oriented(SCORE), "actual": self.actual}
        columns |= {"mass": MASS} if self.has_mass else {}
        used = Filter(rows, self.complete(SCORED), "complete_rows")
        return segments.expand(Select(used, columns | keep(carry), "scored_rows"))

    def ranked_rows(
        self, rows: Step, segments: Segments, *, per_class: bool, carry: Sequence[str] = ()
    ) -> tuple[Step, list[str]]:
        scored = self.scored(rows, segments, carry)
        if not per_class:
            return scored, segments.names
        as_given = keep(scored.names) | {"class_order": lit(1)}
        mirrored = as_given | {"score": -SCORE, "actual": ~col("actual"), "class_order": lit(0)}
        return Stack(scored, [mirrored, as_given]), [*segments.names, "class_order"]

    def by_segment(
        self,
        rows: Step,
        segments: Segments,
        aggregates: Mapping[str, Term],
        checks: Sequence[Check],
        bins: Sequence[str] = (),
        whole: Mapping[str, Term] | None = None,
    ) -> Step:
        """A row for each segment, with the aggregates and a column for each check."""
        # With nothing else to group by, Polars sums a few booleans far faster than it groups.
        direct = self.two_labels.are_plain and not segments.keys and not bins
        cells = [] if direct else [*self.cell_columns, *bins]
        summed = {name: term for name, term in aggregates.items() if term.op != "lit"}
        step = reduce_rows(self, rows, segments, summed, checks, cell_columns=cells, whole=whole)
        return derive(
            step, {n: term for n, term in aggregates.items() if n not in summed}, "counts"
        )

    def _reduce(self, segments: Segments, needs: Needs) -> tuple[Step, list[Fault]]:
        metrics, per_class = needs.metrics, needs.averaging.per_class
        losses, sums = metrics.of("loss"), needs.sums(weighted=self.weighted)
        aggregates = self.segment_sizes(needs) | {asked.slot: self.loss(asked) for asked in losses}
        aggregates |= needs.of_rows
        for one in sums:
            aggregates |= {prefix_of(*one) + n: term for n, term in self.counts(*one).items()}
        (bins,) = self.loss_columns(losses)
        rows = derive(self.rows(segments), bins, "binned_rows")
        checks, of_losses = self.checks_for(needs.roles), self.probability_checks if losses else []
        if per_class:
            step = self._both_classes(rows, segments, needs, aggregates)
        else:
            step = self.by_segment(rows, segments, aggregates, [*checks, *of_losses], list(bins))
        if ranking := needs.rank_terms():
            scored, keys = self.ranked_rows(rows, segments, per_class=per_class)
            step = Join(step, Rank(scored, keys, ranking), keys)
        rates = {
            r.slot: filled(
                over_counts(r.term, prefix_of(r.roles)), needs.averaging.zero_division, TRUE
            )
            for r in metrics.of("count", "rate")
        }
        for asked in metrics.of("ranking"):
            if asked.metric.zero_without_positives:
                has_rows = col(size_column(asked.roles, needs)) > 0
                rates[asked.slot] = coalesce(col(asked.slot), when(has_rows, 0.0))
        step, faults = derive(step, rates, "metrics"), self.faults()
        for check in checks:
            affected = (r.column for r in metrics.asked if check in self.checks_for(r.roles))
            faults.append(self.fault(check, list(affected)))
        for check in of_losses:
            step, more = self._voiding(step, metrics, check, losses)
            faults += more
        return step, faults

    def _both_classes(
        self, rows: Step, segments: Segments, needs: Needs, aggregates: Mapping[str, Term]
    ) -> Step:
        """A row for each segment and class, with that class as the positive."""
        negative, used = self.two_labels.negative, self.complete(needs.metrics.roles)
        whole = {} if negative.op == "lit" else {"negative": negative}
        sides = {
            "positives": self.mass(self.actual & used),
            "negatives": self.mass(~self.actual & used),
        }
        checks = self.checks_for(needs.roles)
        step = self.by_segment(rows, segments, {**aggregates, **sides}, checks, whole=whole)
        shared = keep([name for name in step.names if name not in {*sides, *whole}])
        prefixes = [prefix_of(*one) for one in needs.sums(weighted=self.weighted)]
        mirrored = {p + name: col(p + other) for p in prefixes for name, other in _MIRROR.items()}
        of_negative = {"label": col("negative") if whole else negative, "support": col("negatives")}
        of_positive = {"label": lit(self.two_labels.positive), "support": col("positives")}
        variants = [
            shared | mirrored | of_negative | {"class_order": lit(0)},
            shared | of_positive | {"class_order": lit(1)},
        ]
        return Stack(step, variants, "classes")


def _require_coherent(
    pred: str | None,
    score: str | None,
    threshold: float | str | None,
    higher_is: str,
    score_is: str | None,
) -> None:
    require_choice("higher_is", higher_is, get_args(Outcome))
    if pred is None and score is None:
        raise UsageError(
            f"There is nothing to evaluate. Give {option('pred')}, {option('score')} or both."
        )
    if threshold is not None and pred is not None:
        raise UsageError(
            f"{option('pred')} and {option('threshold')} would each decide the predictions. "
            f"Drop {option('threshold')}, or drop {option('pred')} and give {option('score')}."
        )
    if score_is is None:
        return
    require_choice("score_is", score_is, get_args(ScoreIs))
    if score is None:
        raise UsageError(f"{option('score_is')} describes a score. Give {option('score')} too.")
    if score_is == "confidence" and (pred is None or higher_is != "positive"):
        raise UsageError(
            "A confidence is the probability of the predicted label. "
            f"Give that label with {option('pred')}, and no {option('higher_is')}."
        )

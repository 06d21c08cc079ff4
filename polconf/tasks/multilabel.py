"""A multilabel task: a row's truth and prediction are sets of labels, however they are given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from polconf.errors import UsageError, listing, option
from polconf.ir.plan import Fault, distinct_values
from polconf.ir.steps import Explode, Select, Stack, Step, Table, derive, keep
from polconf.ir.terms import (
    FALSE,
    ROW_NUMBER,
    Term,
    any_of,
    call,
    coalesce,
    col,
    count,
    largest,
    lit,
    null_like,
    smallest,
    total,
    when,
)
from polconf.ir.vectors import ITEM, OTHER_ITEM, Vector, label_at, listed
from polconf.metrics.record import SCORED, Metric, Role
from polconf.metrics.registry import Request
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
from polconf.tasks.columns import LabelType, at_precision, listed_labels, require_number
from polconf.tasks.label_columns import chosen, is_matrix, is_surely_matrix, read_indicators
from polconf.tasks.reduce import flag_columns
from polconf.tasks.row_averages import means_over_rows, union_size
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Needs, Sums
from polconf.tasks.task import LABEL, OUTSIDE_UNIT, PRED, TRUTH, Check, MissingPred
from polconf.tasks.vector_columns import Width, item_type

Thresholds: TypeAlias = float | Mapping[Any, float]
_DEFAULT_RATES = ("precision", "recall", "f1")
_SIDES = ("truth", "pred")
# How tools write "has the label" and "has not" as text.
_YES_AND_NO = ("0", "1", "-1", "true", "false", "t", "f", "yes", "no", "y", "n")


class MultilabelTask(ScoredClasses):
    exclusive = False
    headline = "subset_accuracy"
    thresholds: Sequence[float] = ()
    """For each label, if scores decide the predictions."""

    def __init__(
        self,
        source: Table,
        *,
        truth: str | None,
        pred: str | None = None,
        scores: Scores | None = None,
        labels: Iterable[object] | None = None,
        threshold: Thresholds | None = None,
        score_is: ClassScoresAre | None = None,
        missing_pred: MissingPred | None = None,
        weight: str | None = None,
        count: str | None = None,
        cluster: str | None = None,
        width: Width = None,
    ) -> None:
        require_coherent(pred, scores, score_is)
        if threshold is not None and pred is not None:
            raise UsageError(
                f"{option('pred')} and {option('threshold')} would each decide the predictions. "
                f"Drop {option('threshold')}, or drop {option('pred')} and give {option('scores')}."
            )
        sides = {"truth": truth, "pred": pred}
        super().__init__(
            source, sides | score_columns(scores), weight, count, missing_pred, cluster
        )
        self.settings |= sides | {"scores": scores, "threshold": threshold, "score_is": score_is}
        self.score_is, self.width = score_is, width
        given = {role: column for role, column in sides.items() if column is not None}
        self._read_sides(given, listed_labels(labels), scores)
        if scores is not None:
            self.read_scores(scores)
        for role in self.matrices:
            self.number_classes(role)
            read_indicators(self, role)
        if scores is not None and pred is None:
            self._predict(self.given, threshold)
        self.definitions.setdefault("truth", null_like(self.definitions["pred"]))

    def _read_sides(
        self, columns: Mapping[str, str], named: list[object] | None, scores: Scores | None
    ) -> None:
        raws = {role: self.read(role, column) for role, column in columns.items()}
        has_vector = scores is not None or any(is_surely_matrix(self.dtypes[r]) for r in raws)
        self.matrices = [
            role
            for role, column in columns.items()
            if is_matrix(column, self.dtypes[role], named, has_vector=has_vector)
        ]
        """The roles that are given as indicators."""
        self.lists = [role for role in raws if role not in self.matrices]
        self.checks_labels_in_table = "truth" in self.lists
        self.definitions |= {role: call("whole_list", raws[role]) for role in self.lists}
        elements = [(columns[role], item_type(self.dtypes[role])) for role in self.lists]
        self.label_type = LabelType.of(elements, named or mapped_labels(scores))
        self.name_labels(named)

    def _predict(self, scores: Vector, threshold: Thresholds | None) -> None:
        labels = self.labels or ()
        if threshold is None:
            threshold = 0.0 if self.score_is == "logit" else 0.5
        if isinstance(threshold, Mapping):
            keys = self.label_type.values(threshold, "threshold")
            each = dict(zip(keys, threshold.values(), strict=True))
            if odd := sorted(each.keys() ^ {*labels}):
                raise UsageError(
                    f"{option('threshold')} and the labels disagree on {listing(odd)}. "
                    "Give one threshold for each label, or one number for all."
                )
            cuts = [require_number(f"The threshold of {k!r}", each[k]) for k in labels]
        else:
            cuts = [require_number("threshold", threshold)] * len(labels)
            self.threshold = cuts[0] if self.can_predict else None
        pairs = [(cut, self.score_type(index)) for index, cut in enumerate(cuts)]
        edges = {pair: at_precision(*pair) for pair in set(pairs)}
        present, self.thresholds = self.definitions["has_score"], cuts
        if len(edges) == 1:
            edge = edges[pairs[0]]
            pred = chosen(scores, edge <= ITEM, labels, present)
        else:
            each_edge = listed([edges[pair] for pair in pairs])
            pred = chosen(scores, OTHER_ITEM <= ITEM, labels, present, each_edge)
        self.definitions["pred"] = pred if self.can_predict else null_like(pred)

    def why_no_threshold(self) -> str | None:
        if self.has_pred or self.score_is != "raw" or self.settings["threshold"] is not None:
            return None
        return (
            f"needs a threshold, and {option('score_is', 'raw')} has no default threshold. "
            f"Give {option('threshold')}."
        )

    def has(self, role: Role | Literal["weight"]) -> Term:
        # Far cheaper than making the list of labels.
        return col(f"has_{role}") if role in self.matrices else super().has(role)

    @property
    def hit(self) -> Term:
        both = union_size(TRUTH, PRED)
        same = TRUTH.not_null() & PRED.not_null() & union_size(TRUTH, TRUTH).eq(both)
        return same & union_size(PRED, PRED).eq(both)

    def typed_labels(self) -> dict[str, Term]:
        return {}

    def checks_for(self, roles: Iterable[Role]) -> list[Check]:
        from_scores = "pred" in roles and not self.has_pred
        if self.score_is == "probability" and (from_scores or "score" in roles):
            cure = f"so they are no probabilities. Correct the scores or {option('score_is')}."
        elif self.score_is is None and from_scores and self.settings["threshold"] is None:
            cure = (
                f"so 0.5 is no default threshold. Give {option('threshold')}. "
                f"For logits, give {option('score_is', 'logit')}."
            )
        else:
            return []
        message = f"Some scores lie outside [0, 1], {cure}"
        return [Check("range", count(OUTSIDE_UNIT) > 0, message, [])]

    def score_checks(self, asked: Request) -> list[Check]:
        return self.checks_for(asked.roles)

    def _default_metrics(self, *, per_class: bool) -> Sequence[str]:
        rates = (
            _DEFAULT_RATES if per_class else (*_DEFAULT_RATES, "hamming_loss", "subset_accuracy")
        )
        return (*rates, "roc_auc", "average_precision") if self.has_scores else rates

    def _why_unsupported(self, metric: Metric, *, per_class: bool) -> str | None:
        if metric.kind in ("loss", "pairs") or metric.needs_order:
            return "is not defined for lists of labels. Ask for a rate or a ranking metric."
        if metric.of_scores and not self.has_scores:
            return f"needs a score for each label. Give {option('scores')}."
        if not per_class and metric.kind == "rate" and metric.statistic == "share of rows":
            return "has two meanings for lists of labels. Ask for subset_accuracy or hamming_loss."
        return None

    def truth_of_class(self) -> tuple[dict[str, Term], list[str], Term]:
        if "truth" in self.matrices:
            return {"indicator": col("truth_indicators")}, ["indicator"], col("indicator") > 0.0
        label = label_at(CLASS_ORDER, self.labels or ())
        return {"truth": TRUTH}, [], when(TRUTH.not_null(), call("list_contains", TRUTH, label))

    def columns_read_by(self, metric: Metric) -> dict[str, Term]:
        if not metric.of_scores:
            return super().columns_read_by(metric)
        return self.each_score() | {
            f"actual_{index}": call("list_contains", TRUTH, label)
            for index, label in enumerate(self.labels or ())
        }

    def _sums(self, needs: Needs) -> list[Sums]:
        sums = super()._sums(needs)
        if self.checks_labels_in_table and needs.metrics.of("ranking"):
            sums += [(SCORED, "mass"), (SCORED, "rows" if self.weighted else "mass")]
        return list(dict.fromkeys(sums))

    def _records(
        self, cells: Step, keys: Sequence[str], prefixes: Sequence[str], needs: Needs
    ) -> Step:
        """A record for each label of each cell, and one for what is counted once for the cell."""
        masses = [f"{prefix}mass" for prefix in prefixes]
        masses += ["support"] if needs.averaging.per_class else []
        used = any_of(col(mass) > 0.0 for mass in masses)
        members = when(used, call("list_union", coalesce(TRUTH, PRED), coalesce(PRED, TRUTH)))
        carried = [*keys, *flag_columns(cells)]
        once = keep([name for name in cells.names if name not in {*carried, *_SIDES, "support"}])
        once |= {f"{p}matched": when(self.hit, col(f"{p}mass"), 0.0) for p in prefixes}
        shapes = {name: term for side in _SIDES for name, term in _shape(side).items()}
        once |= keep(list(shapes))
        shared = keep([*carried, *_SIDES]) | {f"cell_{mass}": col(mass) for mass in masses}
        variants = [
            shared | {"member": members} | dict.fromkeys(once, lit(0)),
            shared | {"member": null_like(members)} | once,
        ]
        stacked = Stack(derive(cells, shapes, "list_shapes"), variants, "label_sets")
        member = col("member")
        true, predicted = (
            member.not_null() & side.not_null() & call("list_contains", side, member)
            for side in (TRUTH, PRED)
        )
        counts = {"label": self.label_type.cast(member, None)}
        for prefix in prefixes:
            of_cell = {"tp": true & predicted, "fp": ~true & predicted, "fn": true & ~predicted}
            mass = col(f"cell_{prefix}mass")
            counts |= {prefix + name: when(where, mass, 0.0) for name, where in of_cell.items()}
        if needs.averaging.per_class:
            counts["support"] = when(true, col("cell_support"), 0.0)
        return Select(Explode(stacked, "member"), keep([*carried, *once]) | counts, "class_records")

    def label_faults(self, step: Step, in_truth: Term, in_pred: Term) -> tuple[Step, list[Fault]]:
        sides = {"truth": in_truth, "pred": in_pred}
        step, indicators = self._indicators(step, {role: sides[role] for role in self.lists})
        if self.labels is None:
            step, faults = super().label_faults(step, in_truth, in_pred)
            return step, [indicators, *faults]
        check = unknown_label_check(self.labels, [LABEL], "labels")
        (stranger,) = check.evidence
        failed = count(stranger.not_null()).over() > 0
        fault = Fault(check.column, check.message, [lambda: distinct_values(step, [stranger])])
        return derive(step, {fault.column: when(failed, 1, 0)}, "checked_labels"), [
            indicators,
            fault,
        ]

    def _indicators(self, step: Step, sides: dict[str, Term]) -> tuple[Step, Fault]:
        """Finds a column whose lists have a place for each label, in whatever coding."""
        kind = self.label_type.kind
        first = ROW_NUMBER.over(["label"], [LABEL]).eq(1)
        marks = {
            f"once_in_{side}": when(first & (count(has).over(["label"]) > 0), LABEL)
            for side, has in sides.items()
        }
        marked = derive(step, marks, "distinct_labels")
        failed = FALSE
        for side in sides:
            value = col(f"once_in_{side}")
            # A third number, if negative, may stand for "unknown".
            few = count(value.not_null()).over() <= 2
            if kind == "int":
                few |= (count(value.not_null()).over() <= 3) & (count(value < 0).over() > 0)
            signs = total(col(f"{side}_repeats")).over() > 0
            if not self.labels_are_named:
                text = call("fold_text", value.cast("text"))
                signs |= count(~text.is_in(_YES_AND_NO)).over().eq(0)
            failed |= (total(col(f"{side}_is_regular")).over() > 0) & few & signs
        if kind == "int" and sides and not self.labels_are_named:
            long_lists = any_of(total(col(f"{side}_is_long")).over() > 0 for side in sides)
            others = any_of(~col(f"once_in_{side}").is_in([0, 1]) for side in sides)
            failed |= count(others).over().eq(0) & long_lists
        fault = Fault(
            "bad_indicators",
            "The lists hold {found}, and look like indicator vectors, with a place for each label. "
            "List each row's labels instead, each once, or name the label of each place, as text, "
            f"in {option('labels')}. If these are the labels, name them there.",
            [lambda: distinct_values(step, [LABEL])],
        )
        return derive(marked, {fault.column: when(failed, 1, 0)}, "checked_lists"), fault

    def _other_averages(self, rows: Step, segments: Segments, needs: Needs) -> list[Step]:
        if needs.averaging.average != "samples":
            return super()._other_averages(rows, segments, needs)
        return means_over_rows(self, segments, needs.metrics.of("rate", "ranking"), needs.averaging)

    def _for_averages(self, table: Step, needs: Needs) -> Step:
        if not needs.metrics.of("sets"):
            return table
        # Labels are counted over the whole table, so that segments can be compared.
        label_count = lit(len(self.labels or ()))
        if self.labels is None:
            table = self.class_places(table, needs)
            label_count = coalesce(largest(col("i")).over(), 0)
        return derive(table, {"label_count": label_count}, "counted_labels")


def _shape(side: str) -> dict[str, Term]:
    """For a cell: what its list, and all lists of the column, have in common with indicators."""
    labels = col(side)
    size = when(labels.not_null(), call("list_size", labels))
    shortest = smallest(size).over()
    return {
        f"{side}_is_long": when(size > 1, 1, 0),
        f"{side}_repeats": when(size > union_size(labels, labels), 1, 0),
        f"{side}_is_regular": when(shortest.eq(largest(size).over()) & (shortest > 1), 1, 0),
    }

"""The class table: a row for each segment and class, with its tp, fp, fn and tn.

Rows are reduced to a cell for each truth and prediction, cells become records of single labels,
and the records are added up. A null label is no class: it carries what belongs to none.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from polconf.errors import UsageError, listing, option
from polconf.ir.plan import Fault, distinct_values
from polconf.ir.steps import Aggregate, Filter, Step, derive
from polconf.ir.terms import (
    DENSE_RANK,
    ROW_NUMBER,
    TRUE,
    Term,
    any_of,
    call,
    col,
    count,
    hoist,
    largest,
    position,
    smallest,
    total,
    when,
)
from polconf.metrics.averages import PRESENT, averaged_rate, filled
from polconf.metrics.record import CLASSIFIED, COUNTS, Metric
from polconf.tasks.reduce import add_columns, carry_flags, pad, reduce_rows
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging, Needs, Sums, over_counts, prefix_of
from polconf.tasks.task import LABEL, PRED, TRUTH, Check, Task

_TP, _FP, _FN, _TN = map(col, COUNTS)


def label_order(labels: Sequence[Any] | None, label: Term = LABEL) -> Term:
    return label if labels is None else position(label, labels)


def unknown_label_check(labels: Sequence[Any], found: Sequence[Term], given_as: str) -> Check:
    strangers = [when(position(label, labels).is_null(), label) for label in found]
    return Check(
        "labels",
        any_of(count(stranger.not_null()) > 0 for stranger in strangers),
        f"The data holds the labels {{found}}, which {option(given_as)} does not name. "
        "Add them there, or leave those rows out.",
        strangers,
    )


class ClassTask(Task):
    """A task with several classes, of which a row has one or a set."""

    labels_are_named = False

    def name_labels(self, named: list[object] | None) -> None:
        self.settings["labels"] = named
        self.labels_are_named = named is not None
        typed = self.label_type
        self.labels = typed.order if named is None else typed.values(named, "labels")

    def chosen_labels(self, averaging: Averaging) -> tuple[Any, ...] | None:
        """The classes that averages are over, unless that is all."""
        if averaging.over is None:
            return None
        if isinstance(averaging.over, str) or not isinstance(averaging.over, Collection):
            raise UsageError(f"{option('average_over')} takes a list of classes, such as ['a'].")
        chosen = self.label_type.values(averaging.over, "average_over")
        if self.labels is not None and (strangers := sorted({*chosen} - {*self.labels})):
            raise UsageError(
                f"{option('average_over')} names {listing(strangers)}, which is no class. "
                f"Choose from {listing(self.labels)}."
            )
        return chosen

    def is_chosen(self, averaging: Averaging) -> Term:
        """In a step with a `label`."""
        chosen = self.chosen_labels(averaging)
        return TRUE if chosen is None else position(LABEL, chosen).not_null()

    def chosen_places(self, averaging: Averaging) -> list[int]:
        """Where the classes are known."""
        chosen = {*(self.chosen_labels(averaging) or self.labels or ())}
        return [place for place, label in enumerate(self.labels or ()) if label in chosen]

    def only_chosen(self, step: Step, averaging: Averaging, place: str = "class_order") -> Step:
        if averaging.over is None:
            return step
        is_chosen = position(col(place), self.chosen_places(averaging)).not_null()
        return Filter(step, is_chosen, "chosen_classes")

    def _unseen_chosen(self, table: Step, averaging: Averaging) -> tuple[Step, list[Fault]]:
        """A misspelt class would otherwise drop out of the average unnoticed."""
        if (chosen := self.chosen_labels(averaging)) is None or self.labels is not None:
            return table, []
        first = ROW_NUMBER.over(["label"], [LABEL]).eq(1)
        marked = derive(table, {"is_found": when(first & self.is_chosen(averaging), 1, 0)})
        unseen = (total(col("is_found")).over() < len(chosen)) & (
            count(LABEL.not_null()).over() > 0
        )
        message = (
            f"{option('average_over')} names a class that is not among the labels {{found}}. "
            f"Correct it or, if that class has no rows, name all classes in {option('labels')}."
        )
        fault = Fault("bad_average_over", message, [lambda: distinct_values(table, [LABEL])])
        return derive(marked, {fault.column: when(unseen, 1, 0)}, "checked_classes"), [fault]

    @abstractmethod
    def _records(
        self, cells: Step, keys: Sequence[str], prefixes: Sequence[str], needs: Needs
    ) -> Step:
        """The keys, `label`, and `tp`, `fp` and `fn` for each prefix, which are to be summed.

        A cell's other columns come through once, but its `support` with each true label.
        """

    def columns_read_by(self, metric: Metric) -> dict[str, Term]:
        return {"truth": TRUTH, "pred": PRED} | self.typed_labels()

    def label_faults(self, step: Step, in_truth: Term, in_pred: Term) -> tuple[Step, list[Fault]]:
        """Finds labels that are more likely a slip than classes, in a step with a `label`."""
        if self.labels_are_named or self.has_scores or self.label_type.kind == "bool":
            return step, []
        faults = []
        if self.labels is None and self.label_type.kind in ("text", "unknown"):
            step, fault = self._spelling(step)
            faults.append(fault)
        sides = [largest(when(side, 1, 0)).over(["label"]) for side in (in_truth, in_pred)]
        marked = derive(
            step, dict(zip(("in_truth", "in_pred"), sides, strict=True)), "vocabularies"
        )
        true, predicted = (LABEL.not_null() & col(name).eq(1) for name in ("in_truth", "in_pred"))
        # A label of unknown type may be a boolean, of which PostgreSQL takes no minimum.
        ordered = LABEL.cast("text") if self.label_type.kind == "unknown" else LABEL
        apart = count(true & predicted).over().eq(0)
        for side in (true, predicted):
            apart &= smallest(ordered, side).over().ne(largest(ordered, side).over())
        fault = Fault(
            "bad_vocabulary",
            "The truth holds {found} and the predictions {found}, with no label in common. "
            f"Map one to the other or, if they are all classes, name them in {option('labels')}.",
            [
                lambda: distinct_values(marked, [when(true, LABEL)]),
                lambda: distinct_values(marked, [when(predicted, LABEL)]),
            ],
        )
        return derive(marked, {fault.column: when(apart, 1, 0)}, "checked_labels"), [*faults, fault]

    def _spelling(self, step: Step) -> tuple[Step, Fault]:
        text = LABEL.cast("text") if self.label_type.kind == "unknown" else LABEL
        folded = derive(step, {"folded": call("fold_text", text)}, "folded")
        differ = smallest(text).over(["folded"]).ne(largest(text).over(["folded"]))
        marked = derive(folded, {"twin": when(differ, 1, 0)}, "spellings")
        fault = Fault(
            "bad_spelling",
            "The labels {found} differ only by case or spaces. Spell them alike, "
            f"or name each in {option('labels')} if they are different classes.",
            [lambda: distinct_values(Filter(marked, col("twin").eq(1)), [LABEL])],
        )
        return derive(
            marked, {fault.column: largest(col("twin")).over()}, "checked_spelling"
        ), fault

    def class_places(self, step: Step, needs: Needs) -> Step:
        """Adds `i`, a class's place in the order of the whole table, the same in each segment."""
        if self.labels is not None:
            return derive(step, {"i": position(LABEL, self.labels)}, "placed")
        label = LABEL
        if {roles for roles, _ in self._sums(needs)} != {CLASSIFIED}:
            # A label that only the rows of another metric have must not move these places.
            is_used = largest(when(PRESENT, 1, 0)).over(["label"])
            step = derive(step, {"is_used": is_used}, "used_classes")
            label = when(col("is_used").eq(1), LABEL)
        return derive(step, {"i": when(label.not_null(), DENSE_RANK.over((), [label]))}, "placed")

    def class_table(
        self, rows: Step, segments: Segments, needs: Needs, checks: Sequence[Check] = ()
    ) -> tuple[Step, list[Fault]]:
        keys, per_class, sums = segments.names, needs.averaging.per_class, self._sums(needs)
        aggregates = self.segment_sizes(needs) | {
            f"{prefix_of(roles, measure)}mass": self.mass(self.complete(roles), measure)
            for roles, measure in sums
        }
        if per_class:
            aggregates["support"] = self.mass(self.complete(needs.metrics.roles))
        cells = reduce_rows(
            self, rows, segments, aggregates, checks, by={"truth": TRUTH, "pred": PRED}
        )
        prefixes = [prefix_of(*one) for one in sums]
        records = self._records(cells, keys, prefixes, needs)
        table, faults = add_columns(records, [*keys, "label"], "class_counts"), self.faults()
        if per_class and self.labels is not None:
            table, too_large = pad(table, keys, "label", self.labels)
            faults += too_large
        rest = {f"{prefix_of(*one)}tn": self._true_negatives(keys, one) for one in sums}
        table = derive(table, rest, "classes")
        in_truth = any_of(over_counts(_TP + _FN > 0.0, prefix) for prefix in prefixes)
        in_pred = any_of(over_counts(_TP + _FP > 0.0, prefix) for prefix in prefixes)
        table, of_labels = self.label_faults(table, in_truth, in_pred)
        table, unseen = self._unseen_chosen(table, needs.averaging)
        return table, [*faults, *of_labels, *unseen]

    def _sums(self, needs: Needs) -> list[Sums]:
        sums = needs.sums(weighted=self.weighted)
        if not needs.averaging.per_class:
            of_rates = {asked.roles for asked in needs.metrics.of("count", "rate", "sets")}
            sums = [(r, m) for r, m in sums if r in of_rates and m != "rows"]
        # Exact counts of rows tell where a difference of weights is truly 0.
        exact: list[Sums] = [(roles, "rows") for roles, _ in sums if self.weighted]
        return list(dict.fromkeys([*sums, *exact]))

    def _true_negatives(self, keys: Sequence[str], sums: Sums) -> Term:
        rest, (roles, measure) = total(col("mass")).over(keys) - _TP - _FP - _FN, sums
        tn = over_counts(rest, prefix_of(*sums))
        if self.weighted and measure != "rows":
            tn = when(over_counts(rest, prefix_of(roles, "rows")) > 0.0, call("abs", tn), 0.0)
        # For MCC and kappa, unanswered rows were predicted to be of a class of their own.
        counts = LABEL.not_null() | (_FP > 0.0) if roles == CLASSIFIED else LABEL.not_null()
        return when(counts if self.unanswered_is_wrong else LABEL.not_null(), tn, 0.0)

    def each_class(self, table: Step, segments: Segments, needs: Needs) -> Step:
        """The rates of each class. A segment that has no class keeps its row with a null label."""
        keys, fill = segments.names, needs.averaging.zero_division
        columns = {name: total(col(name)).over(keys) for name in self.segment_sizes(needs)}
        columns["has_class"] = largest(when(LABEL.not_null(), 1, 0)).over(keys)
        marked = derive(table, columns, "marked_classes")
        classes = Filter(marked, LABEL.not_null() | col("has_class").eq(0), "real_classes")
        rates = {
            asked.slot: filled(over_counts(asked.term, prefix_of(asked.roles)), fill, TRUE)
            for asked in needs.metrics.of("count", "rate")
        }
        return derive(classes, rates | {"class_order": label_order(self.labels)}, "metrics")

    def over_classes(self, table: Step, segments: Segments, needs: Needs) -> Step:
        """A row for each segment, with its sizes and the averages of its rates."""
        average, fill = needs.averaging.average, needs.averaging.zero_division
        values: dict[str, Term] = {}
        classes = {"is_class": LABEL.not_null(), "chosen": col("is_chosen")}
        if needs.averaging.over is None:
            classes["chosen"] = TRUE
        else:
            table = derive(table, {"is_chosen": self.is_chosen(needs.averaging)}, "chosen_classes")
        for asked in needs.metrics.of("count", "rate", "sets"):
            if average == "samples" and asked.metric.kind == "rate":
                continue
            rate = averaged_rate(asked, average, fill, exclusive=self.exclusive, **classes)
            own = {asked.slot: over_counts(rate, prefix_of(asked.roles))}
            if asked in needs.variances and asked.metric.statistic == "share of rows":
                own["mass"] = total(col("mass"))
                if self.weighted:
                    own[f"squared_{asked.slot}"] = over_counts(rate, "squared_")
                    own["squared_mass"] = total(col("squared_mass"))
            values |= own
        sums, values = hoist(values, ["running"], "so_far")
        in_order = {name: term.over(segments.names, [col("i")]) for name, term in sums.items()}
        sizes = {name: total(col(name)) for name in self.segment_sizes(needs)}
        aggregates = sizes | values | carry_flags(table)
        return Aggregate(
            derive(table, in_order, "running_sums"), segments.names, aggregates, "metrics"
        )

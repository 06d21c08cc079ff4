"""What an audit looks for. Each finding is an aggregate over a segment's cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from polconf.analyses.audit import scan as cells
from polconf.analyses.audit.scan import LABEL, STATE, N
from polconf.ir.terms import Term, any_of, call, col, largest, smallest, total, when
from polconf.tasks.binary import BinaryTask
from polconf.tasks.multiclass import MulticlassTask
from polconf.tasks.multilabel import MultilabelTask
from polconf.tasks.segments import Segments
from polconf.tasks.task import PRED, TRUTH, Task

Severity = Literal["error", "warning"]

# An error makes metrics wrong or impossible; a warning deserves a look.
KINDS: dict[str, tuple[Severity, str]] = {
    "no_rows": ("error", "There are no rows."),
    "unknown_label": ("error", "A label is not one of the classes. Check positive= or labels=."),
    "label_spelling": ("error", "A label differs from a commoner one only by case or spaces."),
    "bad_weight": ("error", "The weight is negative or infinite."),
    "bad_count": ("error", "The count is negative or not whole."),
    "duplicate_id": ("error", "The id is shared with another row."),
    "duplicate_label": ("error", "The table of labels has several rows for the id."),
    "nan_score": ("error", "A score is NaN, or text that is no number."),
    "infinite_score": ("error", "A score is infinite."),
    "score_out_of_range": ("error", "A score lies outside [0, 1], so it is no probability."),
    "scores_not_summing": ("error", "The class scores do not sum to 1."),
    "pred_contradicts_score": ("error", "The prediction is not the one that the scores imply."),
    "inverted": (
        "error",
        "The model is clearly worse than chance. Check positive= and higher_is=.",
    ),
    "missing_truth": ("warning", "The truth is missing."),
    "missing_pred": ("warning", "The prediction is missing."),
    "missing_score": ("warning", "A score is missing."),
    "missing_weight": ("warning", "The weight is missing."),
    "missing_count": ("warning", "The count is missing."),
    "missing_id": ("warning", "The id is missing."),
    "label_never_true": ("warning", "The predicted label is nowhere in the truth."),
    "segment_spelling": ("warning", "The segment differs from a larger only by case or spaces."),
    "one_class": ("warning", "The truth has one class, so many metrics are undefined."),
    "constant_score": ("warning", "Every row has the same score."),
    "too_perfect": ("warning", "The model is all but perfect: has the truth leaked into it?"),
}
# Chance alone goes this many standard errors the wrong way once in a hundred.
_UNLIKELY = 2.33
# Fewer rows than these are often predicted perfectly by an honest model.
_PERFECT_CLASS_ROWS, _PERFECT_ROWS = 20, 100
_PERFECT_ERROR_RATE = 0.002

_RANKED, _FINITE = STATE <= cells.INFINITE, STATE <= cells.OUTSIDE
_LOW, _HIGH = col("shown_low"), col("shown_high")


@dataclass(frozen=True)
class Finding:
    name: str
    rows: Term
    """How many rows of the segment it is about."""
    examples: Sequence[Term] = ()
    """Values of a cell that show it, or null."""


def _part(name: str) -> Term:
    """The total of an aggregate that each cell holds. `n` marks the cell's first record."""
    return total(col(name), N > 0)


def _ends(name: str, where: Term | None = None) -> list[Term]:
    ends = [col(f"{name}_low"), col(f"{name}_high")]
    return ends if where is None else [when(where, end) for end in ends]


def findings(task: Task, segments: Segments, *, has_id: bool) -> Iterator[Finding]:
    """Those that the task's columns allow, but for `no_rows`."""
    for role in ("truth", "pred"):
        if f"raw_{role}" in task.reads:
            yield Finding(f"missing_{role}", total(N, col(role).is_null()))
    for role in ("weight", "count"):
        if f"raw_{role}" in task.reads:
            yield Finding(f"missing_{role}", _part(f"no_{role}"))
            yield Finding(f"bad_{role}", _part(f"bad_{role}"), _ends(role))
    if has_id:
        yield Finding("missing_id", _part("no_id"))
        yield Finding("duplicate_id", _part("repeated"), _ends("id"))
    if "invalid_id" in task.definitions:
        yield Finding("duplicate_label", _part("relabelled"), _ends("relabelled"))
    yield from _of_labels(task)
    keys = cells.text_keys(segments)
    if keys:
        twins = [t for key in keys for t in _spellings(key, cells.misspelt(key))]
        yield Finding("segment_spelling", total(N, any_of(map(cells.misspelt, keys))), twins)
    if cells.scores_of(task):
        yield from _of_scores(task)
    if task.has_truth and not isinstance(task, MultilabelTask):
        yield from _of_model(task)


def _spellings(name: str, where: Term) -> list[Term]:
    return [when(where, col(f"{name}_text")), when(where, col(f"{name}_usual"))]


def _of_labels(task: Task) -> Iterator[Finding]:
    def marked(name: str, mark: str) -> Finding:
        return Finding(name, total(N, col(f"has_{mark}").eq(1)), [when(col(mark).eq(1), LABEL)])

    yield marked("unknown_label", "stranger")
    if task.label_type.kind == "text":
        rows = total(N, col("has_twin").eq(1))
        yield Finding("label_spelling", rows, _spellings("label", col("twin").eq(1)))
    if not isinstance(task, BinaryTask) and task.has_truth:
        yield marked("label_never_true", "novel")


def _of_scores(task: Task) -> Iterator[Finding]:
    yield Finding("missing_score", total(N, STATE.eq(cells.ABSENT)))
    yield Finding("nan_score", total(N, STATE.eq(cells.NAN)))
    states = {"infinite_score": cells.INFINITE, "score_out_of_range": cells.OUTSIDE}
    constant = smallest(_LOW, _RANKED).eq(largest(_HIGH, _RANKED)) & (total(N, _RANKED) > 1)
    if isinstance(task, MulticlassTask):
        states["scores_not_summing"] = cells.UNBALANCED
        place = call("position", PRED, *task.scores)
        constant &= smallest(place, _RANKED).eq(largest(place, _RANKED))
    for name, state in states.items():
        yield Finding(name, total(N, STATE.eq(state)), _ends("shown", STATE.eq(state)))
    yield Finding("constant_score", when(constant, total(N, _RANKED), 0), [when(_RANKED, _LOW)])
    if "raw_pred" not in task.reads:
        return
    if isinstance(task, BinaryTask):
        # Whether there are any: counting them takes a sort. See `tally.contradictions`.
        flagged, passed = _RANKED & task.answer, _RANKED & PRED.not_null() & ~task.answer
        crossed = _top(task, passed) > _bottom(task, flagged)
        yield Finding("pred_contradicts_score", when(crossed, 1, 0))
    else:
        beaten = _RANKED & (col("beaten") > 0)
        rows = total(col("beaten"), _RANKED & (N > 0))
        yield Finding("pred_contradicts_score", rows, [when(beaten, PRED)])


def _top(task: BinaryTask, where: Term) -> Term:
    return largest(task.oriented(_HIGH if task.sign > 0 else _LOW), where)


def _bottom(task: BinaryTask, where: Term) -> Term:
    return smallest(task.oriented(_LOW if task.sign > 0 else _HIGH), where)


def _of_model(task: Task) -> Iterator[Finding]:
    labelled = TRUTH.not_null()
    rows = total(N, labelled)
    label = when(TRUTH, 1, 0) if task.label_type.kind == "bool" else TRUTH
    one_class = smallest(label, labelled).eq(largest(label, labelled))
    yield Finding("one_class", when(one_class, rows, 0), [TRUTH])
    if isinstance(task, BinaryTask):
        inverted, perfect = _binary_signs(task)
    else:
        judged = labelled & PRED.not_null()
        errors = total(N, judged & TRUTH.ne(PRED)).cast("double") / total(N, judged)
        perfect = ~one_class & (total(N, judged) >= _PERFECT_ROWS) & (errors <= _PERFECT_ERROR_RATE)
        inverted = None
        if cells.scores_of(task):
            first, last = (
                total(col(name), _RANKED & (N > 0)).cast("double")
                for name in ("truth_first", "truth_last")
            )
            inverted = last - first > _UNLIKELY * call("sqrt", last + first)
    if inverted is not None:
        yield Finding("inverted", when(inverted, rows, 0))
    yield Finding("too_perfect", when(perfect, rows, 0))


def _binary_signs(task: BinaryTask) -> tuple[Term, Term]:
    """Whether the model looks inverted, and whether too perfect, with no need of a sort."""
    positive, negative = TRUTH.not_null() & task.actual, TRUTH.not_null() & ~task.actual
    usable = _FINITE if task.has_scores else PRED.not_null()

    def rows(where: Term) -> Term:
        return total(N, where & usable).cast("double")

    def moment(name: str, where: Term) -> Term:
        if task.has_scores:
            return total(col(name), where & usable & (N > 0)) / rows(where)
        return rows(where & task.answer) / rows(where)

    sign = task.sign if task.has_scores else 1.0
    gap = sign * (moment("score_sum", positive) - moment("score_sum", negative))
    mean = moment("score_sum", TRUTH.not_null())
    variance = moment("square_sum", TRUTH.not_null()) - mean * mean
    error = call("sqrt", variance * (1.0 / rows(positive) + 1.0 / rows(negative)))
    inverted = gap < -_UNLIKELY * error

    signs = []
    if task.has_scores:
        # A constant score leaves only rounding in the gap and the variance.
        inverted &= _top(task, negative & usable) > _bottom(task, positive & usable)
        signs.append(_bottom(task, positive & _RANKED) > _top(task, negative & _RANKED))
    if task.can_predict:
        fnr = rows(positive & ~task.answer) / rows(positive)
        fpr = rows(negative & task.answer) / rows(negative)
        signs.append(fnr + fpr <= _PERFECT_ERROR_RATE)
    enough = (rows(positive) >= _PERFECT_CLASS_ROWS) & (rows(negative) >= _PERFECT_CLASS_ROWS)
    return inverted, enough & any_of(signs)

"""Explains metrics and settings in the words of the user's own table."""

from __future__ import annotations

from polconf.charts import text
from polconf.metrics.registry import Request
from polconf.report import provenance
from polconf.report.blocks import Column
from polconf.report.context import ReportContext

_OF_TWO_CLASSES = {
    "accuracy": "The share of rows whose {truth} is predicted right.",
    "error_rate": "The share of rows whose {truth} is predicted wrong.",
    "precision": "Of the rows predicted {positive}, the share that truly are.",
    "recall": "Of the rows with {positive}, the share that the model finds.",
    "fnr": "Of the rows with {positive}, the share that the model misses.",
    "fpr": "Of the rows without {positive}, the share wrongly predicted to have it.",
    "tnr": "Of the rows without {positive}, the share rightly predicted so.",
    "fdr": "Of the rows predicted {positive}, the share that are not.",
    "npv": "Of the rows not predicted {positive}, the share that truly are not.",
    "f1": "One figure that is high only if both precision and recall are.",
    "prevalence": "The share of rows with {positive}.",
    "selection_rate": "The share of rows predicted {positive}.",
    "favourable_rate": "The share of rows {favoured}, which is the good outcome.",
    "roc_auc": "How often {score} ranks a row with {positive} ahead of one without. "
    "A coin gives 0.5.",
    "ks": "At best, how far a cut in {score} parts the rows with {positive} from the others.",
}
_OF_CLASSES = {
    "accuracy": _OF_TWO_CLASSES["accuracy"],
    "error_rate": _OF_TWO_CLASSES["error_rate"],
    "precision": "Of the rows predicted to have a {truth}, the share that do.",
    "recall": "Of the rows that have a {truth}, the share that the model finds.",
    "f1": _OF_TWO_CLASSES["f1"],
    "roc_auc": "How often the score for a {truth} ranks a row that has it ahead of one without.",
    "subset_accuracy": "The share of rows whose whole set of {truth} is predicted right.",
}


def _column(context: ReportContext, role: str) -> str | None:
    name = context.task.settings.get(role)
    return None if name is None else text.label(name)


def positive(context: ReportContext) -> str:
    """Such as "income = 1"."""
    assert context.binary is not None
    label = text.label(context.binary.two_labels.positive)
    column = _column(context, "truth") or _column(context, "pred")
    return f"{column} = {label}" if column else "positive"


def outcome(context: ReportContext, side: str | None) -> str:
    """Such as "not predicted income = 1"."""
    return f"{'not ' if side == 'negative' else ''}predicted {positive(context)}"


def explained(context: ReportContext, asked: Request, *, per_class: bool = False) -> Column:
    """A metric as the head of a column."""
    metric, truth = asked.metric, _column(context, "truth") or "label"
    words = {"truth": truth, "score": _column(context, "score")}
    if context.binary is None or per_class:
        meaning = _OF_CLASSES.get(metric.name)
        words["truth"] = truth if metric.statistic == "share of rows" else f"given {truth}"
    else:
        meaning = _OF_TWO_CLASSES.get(metric.name)
        words |= {"positive": positive(context)}
        words |= {"favoured": outcome(context, context.task.favourable)}
    parts = [metric.description if meaning is None else meaning.format(**words)]
    if context.binary is None and not per_class and metric.multiclass is None:
        parts.append("Each class counts alike.")
    if metric.better == "lower":
        parts.append("Lower is better.")
    return Column(asked.column, "number", " ".join(parts))


def subject(context: ReportContext) -> list[str]:
    """What the report is about, for under its title."""
    task, parts = context.task, [provenance.source_name(context.task.source)]
    truth, pred, score = (_column(context, role) for role in ("truth", "pred", "score"))
    if context.binary is None:
        parts += [f"Truth: {truth or 'not given'}", f"Predicted: {pred or 'from the scores'}"]
    else:
        parts.append(f"Positive: {positive(context)}")
        sign = context.binary.sign
        if context.threshold is not None or context.binary.cut_by_row:
            cut = _column(context, "threshold") or text.label(context.threshold)
            parts.append(f"Predicted when {score} {'≥' if sign > 0 else '≤'} {cut}")
        elif pred:
            parts.append(f"Predicted: {pred}")
        if task.score_is == "confidence":
            parts.append(f"{score} is the confidence in the predicted label")
        elif score:
            scale = " (a logit)" if task.score_is == "logit" else ""
            end = "Higher" if sign > 0 else "Lower"
            parts.append(f"{end} {score}{scale} means {positive(context)} is likelier")
    if task.favourable is not None:
        parts.append(f"Good outcome: {outcome(context, task.favourable)}")
    if weight := _column(context, "weight"):
        parts.append(f"Weight: {weight}")
    if cluster := _column(context, "cluster"):
        parts.append(f"Rows with the same {cluster} count as related")
    return parts


def null_note(context: ReportContext) -> list[str]:
    sizes = context.sizes
    named = zip(sizes.by, sizes.keys, strict=True)
    columns = [text.label(name) for name, key in named if sizes.frame[key].has_nulls()]
    return [f"(null) stands for rows with no {' or '.join(columns)}."] if columns else []

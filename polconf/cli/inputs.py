"""The options that describe the predictions, shared by all commands."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from typer import Argument, Option

import polconf as pcf
from polconf.cli import terminal
from polconf.cli.database import DatabaseOptions
from polconf.cli.reading import ReadingOptions
from polconf.dtypes import TEXT
from polconf.errors import UsageError
from polconf.sources import open_source
from polconf.sources.base import ReadOptions, Source
from polconf.tasks.segments import Bins, Key, Segments
from polconf.tasks.windows import Window

Evaluation = pcf.Binary | pcf.Multiclass | pcf.Multilabel
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metrics",
        metavar="NAMES",
        callback=lambda names: split(names) or None,
        help="Names with commas, or 'all'. See `polconf list`.",
    ),
]

# What a saved summary says for itself.
_OF_ROWS = (
    *("truth", "pred", "score", "positive", "threshold", "higher_is", "score_is", "favourable"),
    *("missing_pred", "weight", "count", "cluster", "multiclass", "scores", "labels", "multilabel"),
    *("truth_from", "id"),
)


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help)


@dataclass
class _Columns:
    files: Annotated[list[str], Argument(metavar="FILE", help="Files, folders, globs or URLs.")]
    truth: Annotated[str | None, _column("True labels.")] = None
    pred: Annotated[str | None, _column("Predicted labels.")] = None
    score: Annotated[str | None, _column("Scores.")] = None
    by: Annotated[
        list[str] | None,
        _column("Segments. Repeat it, or use commas. ts:1w for weeks; age:25:45 for bins."),
    ] = None
    positive: Annotated[str | None, Option(metavar="LABEL", help="The positive label.")] = None
    threshold: Annotated[
        str | None,
        Option(
            help="Predict positive from this score, or from a column of them. For --multilabel "
            "also LABEL=NUMBER with commas, or a file from best-threshold."
        ),
    ] = None
    higher_is: Annotated[str | None, Option(help="'negative' for scorecard points.")] = None
    score_is: Annotated[str | None, Option(help="probability, logit, confidence or raw.")] = None
    favourable: Annotated[str | None, Option(help="The good outcome: positive or negative.")] = None
    missing_pred: Annotated[
        str | None, Option(help="'wrong' counts an unanswered row as a mistake; or 'drop'.")
    ] = None
    weight: Annotated[str | None, _column("Sampling weights.")] = None
    count: Annotated[str | None, _column("How many rows each row stands for.")] = None
    cluster: Annotated[str | None, _column("An id whose rows are not independent.")] = None
    multiclass: Annotated[bool, Option("--multiclass", help="More than two classes.")] = False
    scores: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of lists, or LABEL=COLUMN for each class."),
    ] = None
    labels: Annotated[
        list[str] | None, Option(metavar="LABEL", help="The classes in order, with commas.")
    ] = None
    multilabel: Annotated[bool, Option("--multilabel", help="A row has several labels.")] = False
    truth_from: Annotated[
        list[str] | None, Option(metavar="FILE", help="Take --truth from here, joined on --id.")
    ] = None
    id: Annotated[list[str] | None, _column("What tells the rows apart.")] = None
    from_summary: Annotated[
        bool, Option("--from-summary", help="FILE holds what `polconf summary` wrote.")
    ] = False
    time_zone: Annotated[str, Option(help="Whose calendar cuts windows of time.")] = "UTC"
    stored_in_utc: Annotated[
        bool, Option("--stored-in-utc", help="Times that have no zone are UTC.")
    ] = False
    period: Annotated[str | None, Option(help="The length of rolling windows, such as 30d.")] = None
    since: Annotated[str | None, Option(help="The first window: a date, or 7d before now.")] = None
    until: Annotated[str | None, Option(help="The last window: likewise, or now.")] = None
    mature_after: Annotated[
        str | None, Option(help="How long a gate waits for a window's labels, such as 90d.")
    ] = None
    engine: Annotated[str | None, Option(help="polars or duckdb.")] = None
    memory_limit: Annotated[str | None, Option(help="Such as 1GB; larger sorts spill.")] = None


@dataclass
class Inputs(ReadingOptions, DatabaseOptions, _Columns):
    def open(self, source: Any) -> Source:
        with terminal.progress("Reading"):
            return open_source(self.located(source, self.files), self.reading())

    @property
    def ids(self) -> list[str] | None:
        return split(self.id) or None

    def evaluation(self) -> Evaluation:
        return self._evaluation

    @cached_property
    def _evaluation(self) -> Evaluation:
        opened = self.open(self.files)
        if self.from_summary:
            return self._of_summary(opened)
        late = None if self.truth_from is None else self.open(self.truth_from)
        with terminal.progress("Reading"):
            return self._describe(opened, self.truth, late)

    def _of_summary(self, opened: Source) -> Evaluation:
        given = {n: True for n in _OF_ROWS if getattr(self, n) != getattr(_Columns, n)}
        self._refuse("rows, not for a summary; give the rows", **given)
        self.reading().require_obeyed(opened)
        with terminal.progress("Reading"):
            return pcf.from_summary(opened, engine=self.engine, memory_limit=self.memory_limit)

    def baseline(self, files: list[str]) -> Evaluation:
        """Opened with the evaluation's own options, as a path given in Python is."""
        current: Any = self.evaluation()
        with terminal.progress("Reading"):
            earlier = current.options.baseline(self.located(files, self.files), current.predictions)
        baseline: Evaluation = type(current)(earlier, current.options)
        return baseline

    def _describe(self, opened: Source, truth: str | None, late: Source | None) -> Evaluation:
        shared: dict[str, Any] = {
            "truth": truth,
            "pred": self.pred,
            "missing_pred": self.missing_pred,
            "weight": self.weight,
            "count": self.count,
            "engine": self.engine,
            "memory_limit": self.memory_limit,
            **vars(self.reading()),
        } | ({} if late is None else {"truth_from": late, "id": self.ids})
        if self.cluster is not None:
            shared["cluster"] = self.cluster

        threshold: Any = number_or_column(self.threshold)
        if isinstance(threshold, str) and not (self.multilabel or opened.has(threshold)):
            raise UsageError(
                f"--threshold takes a number or a column, and {threshold!r} is neither."
            )

        def label(text: str) -> object:
            named = [(late or opened, truth, "truth"), (opened, self.pred, "pred")]
            columns = [(one, one.resolve(name, role)) for one, name, role in named if name]
            for holder, name in columns[:1]:
                return typed_label(text, holder.dtype(holder.comparable(name, columns)))
            return typed_label(text, None)

        if not (self.multiclass or self.multilabel or self.scores):
            self._refuse("multiclass; add --multiclass", labels=self.labels)
            return pcf.binary(
                opened,
                score=self.score,
                threshold=threshold,
                positive=None if self.positive is None else label(self.positive),
                higher_is=self.higher_is or "positive",  # type: ignore[arg-type]
                score_is=self.score_is,  # type: ignore[arg-type]
                favourable=self.favourable,  # type: ignore[arg-type]
                **shared,
            )
        self._refuse(
            "two classes",
            score=self.score,
            positive=self.positive,
            threshold=None if self.multilabel else threshold,
            higher_is=self.higher_is,
            favourable=self.favourable,
        )
        labels = [*map(label, split(self.labels))] if self.labels else None
        shared["scores"] = class_columns("--scores", self.scores, label)
        shared |= {"score_is": self.score_is, "labels": labels}
        if not self.multilabel:
            return pcf.multiclass(opened, **shared)
        if isinstance(threshold, str):
            threshold = _label_thresholds(threshold, label)
        return pcf.multilabel(opened, threshold=threshold, **shared)

    def offering(self, method: str) -> Any:
        """The evaluation, for a command that not every task has."""
        evaluation = self.evaluation()
        if not hasattr(evaluation, method):
            kind = type(evaluation).__name__.lower()
            raise UsageError(
                f"This command is not for a {kind} task. Give --score for two classes."
            )
        return evaluation

    def binary(self) -> pcf.Binary:
        evaluation = self.evaluation()
        if not isinstance(evaluation, pcf.Binary):
            raise UsageError("This command is for two classes. Give --score, without --multiclass.")
        return evaluation

    def single_label(self) -> pcf.Binary | pcf.Multiclass:
        evaluation = self.evaluation()
        if isinstance(evaluation, pcf.Multilabel):
            raise UsageError("This command is for one label in each row. Use per-class for lists.")
        return evaluation

    @property
    def _of_windows(self) -> dict[str, str | None]:
        return {name: vars(self)[name] for name in ("period", "since", "until", "mature_after")}

    def segments(self, evaluation: Evaluation, within: list[str] | None = None) -> list[str | Key]:
        """Those of --by. The window that options such as --period are for may be `within`."""
        by = self.keys(evaluation, self.by)
        if not any(isinstance(key, Window) for key in (*by, *self.keys(evaluation, within))):
            self._refuse("a window of time; add one such as --by ts:1d", **self._of_windows)
        return by

    def keys(self, evaluation: Evaluation, values: list[str] | None) -> list[str | Key]:
        """Segment columns, windows and bins. A real column keeps its comma or colon."""
        columns = evaluation.task.source.columns or ()
        for text in values or ():
            if text not in columns and re.search(r":[\d.]+,[\d.]+(,|$)", text):
                raise UsageError(f"In {text!r}, part the edges of bins with colons: age:25:45.")
        return [text if text in columns else self._key(text) for text in split(values, columns)]

    def _key(self, text: str) -> str | Key:
        column, *parts = text.split(":")
        if not parts:
            return text
        try:
            edges = tuple(map(float, parts))
        except ValueError:
            return Window(
                column, ":".join(parts), self.time_zone, self.stored_in_utc, **self._of_windows
            )
        return Bins(column, edges)

    @staticmethod
    def _refuse(purpose: str, **given: object) -> None:
        for name, value in given.items():
            if value is not None:
                raise UsageError(f"--{name.replace('_', '-')} is for {purpose}, or drop it.")


def split(values: list[str] | None, whole: Any = None) -> list[str]:
    """Repeated options and lists with commas alike. A name in `whole` keeps its comma."""
    return [part for v in values or () for part in ([v] if v in (whole or ()) else v.split(","))]


def _label_thresholds(text: str, label: Callable[[str], object]) -> object:
    if Path(text).is_file():
        saved = open_source(text, ReadOptions())
        table = saved.frame([*map(saved.resolve, ("label", "threshold"))]).collect()
        return table.with_columns(label=pl.Series([*map(label, table["label"].cast(pl.String))]))
    pairs = [pair.rpartition("=") for pair in split([text])]
    if not all(sign for _, sign, _ in pairs):
        raise UsageError(
            f"--threshold takes a number, LABEL=NUMBER with commas or a file, not {text!r}."
        )
    return {label(name): number_or_column(number) for name, _, number in pairs}


def class_columns(
    option: str, values: list[str] | None, label: Callable[[str], object]
) -> str | dict[object, str] | None:
    """One column of lists, or a column for each label."""
    if len(split(values)) == 1 and "=" not in (column := split(values)[0]):
        return column
    pairs = [pair.rpartition("=") for pair in split(values)]
    if not all(sign for _, sign, _ in pairs):
        raise UsageError(f"{option} takes LABEL=COLUMN, such as {option} cat=p_cat,dog=p_dog.")
    return {label(name): column for name, _, column in pairs} or None


def typed_reference(
    evaluation: Evaluation, by: Sequence[str | Key], given: list[str] | None
) -> tuple[object, ...] | None:
    """The values of --reference, as the segment columns hold them."""
    if not given:
        return None
    values = given if len(given) == len(by) else split(given)
    if len(values) != len(by):
        raise UsageError("Give --reference one value for each segment column.")
    dtypes = (output.dtype for output in Segments(evaluation.task.source, by).outputs)
    return tuple(map(typed_label, values, dtypes))


def typed_label(text: str, dtype: pl.DataType | None) -> object:
    """A label from the command line, as a column of this type would hold it."""
    held = dtype.inner if isinstance(dtype, pl.List) else dtype
    if held in TEXT:
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for parse in (int, float):
        try:
            return parse(text)
        except ValueError:
            continue
    return text


def number_or_column(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def typed_classes(evaluation: Evaluation, values: list[str]) -> list[object]:
    return [typed_label(text, evaluation.task.label_type.dtype) for text in split(values)]

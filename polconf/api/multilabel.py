"""Evaluation of a classifier that gives each row a set of labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from polconf.api.evaluation import Evaluation
from polconf.api.keywords import checks_keywords
from polconf.api.options import open_task
from polconf.sources.base import NullValues
from polconf.tasks.multilabel import MultilabelTask
from polconf.tasks.task import MissingPred


@checks_keywords
def multilabel(
    source: Any,
    *,
    truth: str | None = None,
    pred: str | None = None,
    labels: Iterable[object] | None = None,
    missing_pred: MissingPred | None = None,
    weight: str | None = None,
    count: str | None = None,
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
) -> Multilabel:
    """Describes a table whose `truth` and `pred` are lists of labels. No row is read yet.

    An empty list is a row with no labels. A null list, or one that holds a null, is missing.

    Args:
        source: A path, glob, folder, URL or list of them; a Polars, pandas, Arrow or Spark frame;
            a dict of arrays; a DuckDB relation; or `pcf.table(...)`.
        truth: The column of true labels. Selection rates, drift and audits work without it.
        pred: The column of predicted labels.
        labels: The labels in order; any other is an error. Defaults to those found, sorted.
        missing_pred: "wrong" counts a labelled row with no prediction as a mistake in every rate.
            Otherwise ("drop") it is left out.
        weight: A column of sampling weights.
        count: A column that says how many rows each row stands for.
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

    >>> table = {"y": [["cat", "dog"], []], "p": [["cat"], []]}
    >>> pcf.multilabel(table, truth="y", pred="p").metrics("subset_accuracy").collect().row(0)
    (2, 0, 0.5)
    """
    return Multilabel(*open_task(MultilabelTask, locals()))


class Multilabel(Evaluation[MultilabelTask]):
    """Made by `pcf.multilabel`."""

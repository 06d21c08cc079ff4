"""Ready queries: one standalone SELECT for each common question, in each dialect."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from polconf.api.builders import table
from polconf.backends.sql.dialects import DIALECTS
from polconf.sql_files.questions import GENERATED, QUESTIONS, Question


def _text(question: Question, dialect: str) -> str:
    labels = "0 and 1, -1 and 1, or booleans" if question.is_binary else "of one type"
    return (
        f"-- {question.gives}, by segment.\n"
        f"-- Reads the table predictions: segment, truth and {question.prediction}. "
        "For other names, edit input_rows.\n"
        f"-- Labels are {labels}. Invalid data gives NULL, and `problem` says why.\n"
        f"-- {GENERATED}\n{question.query(table('predictions'), ['segment']).sql(dialect)}\n"
    )


def files() -> dict[str, Callable[[], str]]:
    return {
        f"{dialect}/{question.name}.sql": partial(_text, question, dialect)
        for dialect in DIALECTS
        for question in QUESTIONS
    }

"""DuckDB table macros, for use with no Python."""

from __future__ import annotations

from polconf.backends.sql.dialects import DUCKDB
from polconf.backends.sql.layout import filled, wrapped
from polconf.sql_files.questions import (
    GENERATED,
    QUESTIONS,
    Question,
    flag,
    named_label,
    usual_label,
    written,
)

_HEADER = f"""\
-- Load with `.read macros.sql`, then:
--   FROM polconf_metrics('preds', 'y', 'yhat', segments := ['region']);
--   FROM polconf_metrics('preds', 'y', 'p', threshold := 0.5, weight := 'w');
--   FROM polconf_auc_ks('preds', 'outcome', 'p', positive := 'fraud');
-- The source is a table, a view or a file. Two labels other than 0 and 1, -1 and 1 or booleans
-- need `positive`. Invalid data gives NULL, and `problem` says why.
-- {GENERATED}

-- The segments travel as one struct, which needs a field even when there is no segment.
CREATE OR REPLACE MACRO polconf_rows(source, truth, prediction, weight, segments, taken) AS TABLE
SELECT COLUMNS([truth]) AS given_truth, COLUMNS([prediction]) AS given_prediction,
  COLUMNS([weight]) AS given_weight,
  struct_pack(*COLUMNS(list_append(segments, 'polconf_one'))) AS segment
FROM (SELECT *, 1 AS polconf_one FROM query_table(source))
WHERE CASE WHEN list_has_any(CAST(segments AS VARCHAR[]), taken)
  THEN error('A segment has the name of a column of the result. Rename it.') ELSE TRUE END;

CREATE OR REPLACE MACRO polconf_label(label, positive) AS
CASE WHEN positive IS NULL THEN {written(DUCKDB, usual_label(), label="label::DOUBLE")}
ELSE {written(DUCKDB, named_label(), label="label", positive="positive")} END;

CREATE OR REPLACE MACRO polconf_flag(score, threshold) AS
{written(DUCKDB, flag(), score="score", threshold="threshold")};
"""


def _query(question: Question, *, cut: bool = False) -> str:
    reads = {"given_truth": "polconf_label(given_truth, positive)"}
    if cut:
        reads["given_prediction"] = "polconf_flag(given_prediction, threshold)"
    elif question.prediction == "pred":
        reads["given_prediction"] = "polconf_label(given_prediction, positive)"
    replaced = ",\n    ".join(f"{sql} AS {name}" for name, sql in reads.items())
    rows = f"(SELECT * REPLACE (\n    {replaced}) FROM given)" if question.is_binary else "given"
    return question.macro_body(DUCKDB, rows, ["segment"], cut=cut, ordered=True)


def _options(question: Question) -> list[str]:
    if question.takes_threshold:
        return ["positive", "threshold"]
    return ["positive"] if question.is_binary else []


def _macro(question: Question) -> str:
    name, options = f"polconf_{question.name}", _options(question)
    # A parameter hides a column of the same name, so none is named like a column of the queries.
    given = f"source, truth_column, {question.prediction}_column"
    passed = ", ".join(["segments", *options])
    defaults = ", ".join(["segments := []", *(f"{option} := NULL" for option in options)])
    taken = "\n".join(filled("  [", [*map(DUCKDB.text, question.columns())]))
    query = _query(question)
    if question.takes_threshold:
        # DuckDB runs only the part whose condition holds.
        query = (
            f"FROM (\n{query}\n) WHERE threshold IS NULL\n"
            f"UNION ALL FROM (\n{_query(question, cut=True)}\n) WHERE threshold IS NOT NULL"
        )
    whole = ", ".join(f"{count}::BIGINT AS {count}" for count in question.counts)
    extra = ", ".join(sorted({*question.columns()} - {*question.columns(weighted=False)}))
    changes = (f" EXCLUDE ({extra})" if extra else "") + (f" REPLACE ({whole})" if whole else "")
    return f"""\
CREATE OR REPLACE MACRO {name}_query(
  {given}, weight_column, {passed}
) AS TABLE
WITH given AS NOT MATERIALIZED (FROM polconf_rows(
  {given}, weight_column, segments,
{taken}
]))
SELECT * EXCLUDE (polconf_one) FROM (SELECT unnest(segment), * EXCLUDE (segment) FROM (
{query}
));

-- {question.gives}.
CREATE OR REPLACE MACRO {name}
({given}, {defaults}) AS TABLE (
  SELECT *{changes}
  FROM {name}_query(
    {given}, 'polconf_one', {passed})
),
({given}, weight,
  {defaults}) AS TABLE (
  FROM {name}_query(
    {given}, weight, {passed})
);
"""


def text() -> str:
    return "\n".join([*wrapped(_HEADER.split("\n"), DUCKDB), *map(_macro, QUESTIONS)])

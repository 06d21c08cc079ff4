"""The dbt package: a macro for each question, its SQL for each adapter, and a generic test."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from functools import partial

from polconf.backends.sql.dialects import DIALECTS, Dialect
from polconf.backends.sql.layout import wrapped
from polconf.ir.terms import Term, call, col
from polconf.metrics.registry import BUILT_IN
from polconf.sql_files.questions import (
    GENERATED,
    QUESTIONS,
    Question,
    flag,
    named_label,
    unless_nan,
    usual_label,
    written,
)

MOST_DBT_SEGMENTS = 5
"""The queries are written for this many, and those that are not used hold a constant."""

_NOTICE = f"{{# {GENERATED} #}}\n"
_PROJECT = f"""\
# {GENERATED}
name: polconf
config-version: 2
require-dbt-version: ">=1.8.0"
macro-paths: [macros]
"""
_HELPERS = r"""{# The model's rows under the names that the queries read. #}
{% macro given_rows(model, truth, prediction, segments, weight) -%}
  {%- set segments = [segments] if segments is string else segments -%}
  {%- if segments | length > MOST -%}
    {{ exceptions.raise_compiler_error("polconf takes at most MOST segments. Combine some.") }}
  {%- endif -%}
(
    SELECT
      {%- for slot in range(MOST) %}
      {{ segments[slot] | default(0) }} AS given_segment_{{ slot + 1 }},
      {%- endfor %}
      {{ truth }} AS given_truth,
      {{ prediction }} AS given_prediction,
      {{ 1 if weight is none else weight }} AS given_weight
    FROM {{ model }}
  )
{%- endmacro %}

{# A label. Where it is a test such as `score >= 0.5`, a score of NaN is a missing one. #}
{% macro label(sql) -%}
  {%- set pattern = '[ (]*([\\w."`]+) *[<>]=? *[-+]?[\\d.]+(e-?\\d+)?[ )]*' -%}
  {%- set test = modules.re.fullmatch(pattern, sql) -%}
  {{ adapter.dispatch('unless_nan', 'polconf')(test.group(1), sql) if test else sql }}
{%- endmacro %}

{# A label of two, in one type whatever the types of the column and of `positive`. #}
{% macro binary_label(sql, positive) -%}
  {%- set named = adapter.dispatch('named_label', 'polconf') -%}
  {%- set given = adapter.dispatch('as_number', 'polconf')(polconf.label(sql)) -%}
  {%- if positive is none -%}
    {{ adapter.dispatch('usual_label', 'polconf')(given) }}
  {%- elif positive is number -%}
    {{ named(adapter.dispatch('unless_nan', 'polconf')(given, given), positive + 0) }}
  {%- else -%}
    {{ named(polconf.label(sql), adapter.dispatch('text', 'polconf')(positive | string)) }}
  {%- endif -%}
{%- endmacro %}

{# A class, as 0 or 1 if it is a boolean and the `other` is not. Its type is looked up in a run. #}
{% macro class_label(model, sql, other) -%}
  {%- set booleans = [] -%}
  {%- set is_run = execute and flags.WHICH not in ('compile', 'generate') -%}
  {%- if is_run and '__dbt__cte__' not in model | string -%}
    {%- set both = 'SELECT ' ~ sql ~ ' AS own_label, ' ~ other ~ ' AS other_label' -%}
    {%- for column in get_column_schema_from_query(both ~ ' FROM ' ~ model ~ ' LIMIT 0') -%}
      {%- set _ = booleans.append('bool' in column.dtype | lower) -%}
    {%- endfor -%}
  {%- endif -%}
  {%- set own = polconf.label(sql) -%}
  {%- if booleans == [true, false] -%}
    CASE WHEN {{ own }} THEN 1 WHEN NOT ({{ own }}) THEN 0 END
  {%- else -%}
    {{ own }}
  {%- endif -%}
{%- endmacro %}

{# The query's result, with the segments under their own names and `counts` as integers. #}
{% macro results(query, segments, columns, counts) -%}
SELECT
  {%- for segment in ([segments] if segments is string else segments) %}
  results.given_segment_{{ loop.index }} AS {{ segment }},
  {%- endfor %}
  {%- for name in columns %}
  {%- set value = 'results.' ~ name %}
  {{ adapter.dispatch('whole', 'polconf')(value) if name in counts else value }} AS {{ name }}
  {{- '' if loop.last else ',' }}
  {%- endfor %}
FROM (
{{ query }}
) AS results
{%- endmacro %}
""".replace("MOST", str(MOST_DBT_SEGMENTS))
_TEST = """\
{# A row for each segment that misses a bound. An undefined metric, invalid data, a segment of
   fewer than min_n rows and an empty model all fail. #}
{% test metric_bound(
  model, metric, truth, pred=none, score=none, at_least=none, at_most=none,
  segments=[], positive=none, multiclass=false, min_n=30, threshold=none, weight=none
) %}
  {% set fail = exceptions.raise_compiler_error %}
  {% set rates = RATES %}
  {% set averages = AVERAGES %}
  {% set ranking = RANKING %}
  {% set known = averages if multiclass else dict(rates, **ranking) %}
  {% set bounds = [at_least, at_most] | reject("none") | list %}
  {% set needs_score = metric in ranking or threshold is not none %}
  {% if metric not in known %}
    {{ fail("There is no metric " ~ metric ~ ". Choose from " ~ known | join(", ") ~ ".") }}
  {% elif not bounds or bounds | reject("number") | list %}
    {{ fail("Give at_least, at_most or both, as numbers.") }}
  {% elif threshold is not none and (multiclass or metric in ranking or pred is not none) %}
    {{ fail("threshold is for a rate of two classes, with score in place of pred.") }}
  {% elif multiclass and positive is not none %}
    {{ fail("positive is for two classes. Drop it, or drop multiclass.") }}
  {% elif (score if needs_score else pred) is none %}
    {{ fail(metric ~ " needs " ~ ("score." if needs_score else "pred, or score and threshold.")) }}
  {% elif multiclass %}
    {% set query = polconf.multiclass_metrics(model, truth, pred, segments, weight) %}
  {% elif metric in ranking %}
    {% set query = polconf.auc_ks(model, truth, score, segments, positive, weight) %}
  {% else %}
    {% set given = score if needs_score else pred %}
    {% set query = polconf.metrics(model, truth, given, segments, positive, weight, threshold) %}
  {% endif %}
SELECT measured.*
FROM (SELECT 1 AS expected) AS always
LEFT JOIN (
  SELECT
    1 AS expected,
    {%- for segment in ([segments] if segments is string else segments) %}
    results.{{ segment }} AS {{ segment }},
    {%- endfor %}
    results.n AS n,
    results.{{ known[metric] }} AS metric_value,
    results.problem AS problem
  FROM ({{ query }}) AS results
) AS measured ON always.expected = measured.expected
WHERE measured.metric_value IS NULL OR measured.n < {{ min_n }}
  {%- if at_least is not none %} OR measured.metric_value < {{ at_least }}{% endif %}
  {%- if at_most is not none %} OR measured.metric_value > {{ at_most }}{% endif %}
{% endtest %}
"""


def _listed(value: object) -> str:
    """A list or dict for Jinja, in short lines."""
    return "\n    ".join(textwrap.wrap(repr(value), 72, break_long_words=False))


def _entry_point(question: Question) -> str:
    name, given = question.name, question.prediction
    options = ["segments=[]", "weight=none"]
    truth, prediction = "polconf.binary_label(truth, positive)", given
    if not question.is_binary:
        truth = "polconf.class_label(model, truth, pred)"
        prediction = "polconf.class_label(model, pred, truth)"
    else:
        options.insert(1, "positive=none")
    if question.takes_threshold:
        options.append("threshold=none")
        prediction = (
            "polconf.binary_label(pred, positive) if threshold is none\n"
            "    else adapter.dispatch('flag', 'polconf')(pred, threshold)"
        )
    passed = "rows, threshold is not none" if question.takes_threshold else "rows"
    columns = _listed(question.columns())
    if question.columns(weighted=False) != question.columns():
        columns += f"\n    if weight is not none else {_listed(question.columns(weighted=False))}"
    return f"""\
{{# {question.gives}. #}}
{{% macro {name}(model, truth, {given}, {", ".join(options)}) %}}
  {{%- set truth_sql = {truth} %}}
  {{%- set prediction = {prediction} %}}
  {{%- set rows = polconf.given_rows(model, truth_sql, prediction, segments, weight) %}}
  {{%- set query = adapter.dispatch('{name}', 'polconf')({passed}) %}}
  {{%- set columns = {columns} %}}
  {{%- set counts = {question.counts} if weight is none else [] %}}
{{{{ polconf.results(query, segments, columns, counts) }}}}
{{% endmacro %}}
"""


def _entry_points() -> str:
    return "\n".join([_NOTICE, *map(_entry_point, QUESTIONS), _HELPERS])


def _test() -> str:
    def names(question: str) -> str:
        columns = next(asked.columns() for asked in QUESTIONS if asked.name == question)
        metrics = (metric for metric in BUILT_IN if metric.name in columns)
        return _listed({name: m.name for m in metrics for name in (m.name, *m.aliases)})

    listed = {"RATES": "metrics", "AVERAGES": "multiclass_metrics", "RANKING": "auc_ks"}
    return _NOTICE + re.sub("|".join(listed), lambda word: names(listed[word[0]]), _TEST)


def _implementation(question: Question, dialect: Dialect) -> str:
    by = [f"given_segment_{slot + 1}" for slot in range(MOST_DBT_SEGMENTS)]
    # A model has no order, and some warehouses refuse one.
    body = partial(question.macro_body, dialect, "{{ rows }}", by, ordered=False)
    lines, parameters = [body(cut=False)], "rows"
    if question.takes_threshold:
        lines = ["{%- if has_threshold %}", body(cut=True), "{%- else %}", *lines, "{%- endif %}"]
        parameters += ", has_threshold"
    head = f"{{% macro {dialect.name}__{question.name}({parameters}) -%}}"
    return "\n".join([head, *lines, "{%- endmacro %}\n"])


def _adapter(dialect: Dialect) -> str:
    def macro(name: str, parameters: str, term: Term) -> str:
        given = {parameter: f"({{{{{parameter}}}}})" for parameter in parameters.split(", ")}
        sql = "\n".join(wrapped([f"  {written(dialect, term, **given)}"], dialect))
        return f"{{% macro {dialect.name}__{name}({parameters}) -%}}\n{sql}\n{{%- endmacro %}}\n"

    escaped = "".join(f"\n    | replace({a!r}, {b!r})" for a, b in dialect.text_escapes.items())
    parts = [
        f"{{% macro {dialect.name}__text(value) -%}}\n"
        f"  {dialect.escaped_text_prefix}'{{{{ value{escaped} }}}}'\n{{%- endmacro %}}\n",
        macro("as_number", "value", call("as_number", col("value"))),
        macro("whole", "value", col("value").cast("int")),
        macro("named_label", "label, positive", named_label()),
        macro("usual_label", "label", usual_label()),
        macro("unless_nan", "score, value", unless_nan(col("value"))),
        macro("flag", "score, threshold", flag()),
    ]
    return "\n".join([_NOTICE, *parts, *(_implementation(q, dialect) for q in QUESTIONS)])


def files() -> dict[str, Callable[[], str]]:
    return {
        "dbt/dbt_project.yml": lambda: _PROJECT,
        "dbt/macros/polconf.sql": _entry_points,
        "dbt/macros/metric_bound.sql": _test,
    } | {f"dbt/macros/adapters/{name}.sql": partial(_adapter, d) for name, d in DIALECTS.items()}

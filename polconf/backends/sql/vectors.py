"""The terms of `ir.vectors`, and the step `Unnest`, in each dialect's words for arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from polconf.errors import UsageError, option
from polconf.ir import vectors
from polconf.ir.steps import Unnest
from polconf.ir.terms import Term, call, col, when
from polconf.ir.vectors import ITEM, OTHER_ITEM, PLACE, Across, listed

if TYPE_CHECKING:
    from polconf.backends.sql.expressions import Writer

OPS = vectors.OPS | {"long_pick"}

# `{v}` is a vector, `{w}` a second one or else the first again, and `{n}` their width. `each` is
# the array of `{body}` for each item, in which `v_item`, `v_other` and `v_place` are as given.
_BY_PLACE = {"v_item": "{item_of_v}", "v_other": "{item_of_w}", "v_place": "v_place"}
_BY_ITEM = _BY_PLACE | {"v_item": "v_item"}
_ZIPPED = _BY_ITEM | {"v_other": "v_other"}
_FROM_ONE = {"v_place": "(v_place - 1)"}
_WITH_ORDINALITY = "UNNEST({v}, {w}) WITH ORDINALITY AS items(v_item, v_other, v_place)"
_AS_SUBQUERY = {
    "each": "ARRAY(SELECT {body} FROM {items} ORDER BY v_place)",
    "present": "ARRAY(SELECT {body} FROM {items} WHERE {body} IS NOT NULL ORDER BY v_place)",
    **{op: f"(SELECT {op.upper()}({{body}}) FROM {{items}})" for op in ("sum", "min", "max")},
}
_ML_FIELDS = "v struct<type:int,size:int,indices:array<int>,values:array<double>>"

_SYNTAX: dict[str, Mapping[str, str]] = {
    "duckdb": _BY_ITEM
    | _FROM_ONE
    | {
        "vector": "[{all}]",
        "vector_size": "len({v})",
        "item": "{v}[{place} + 1]",
        "as_vector": "CASE WHEN len({v}) = {n} THEN {v}::DOUBLE[] "
        "ELSE list_resize([]::DOUBLE[], {n}) END",
        "dense": "CASE WHEN {v}['type'] = 1 THEN {v}['values'] ELSE list_transform("
        "range({v}['size']), lambda v_place: "
        "COALESCE({v}['values'][list_position({v}['indices'], v_place)], 0)) END",
        "each": "list_transform({v}, lambda v_item, v_place: {body})",
        "present": "list_filter({each}, lambda v_kept: v_kept IS NOT NULL)",
        **{op: f"list_{op}({{each}})" for op in ("sum", "min", "max")},
        "row_v_item": "unnest({v})",
        "row_v_other": "unnest({w})",
        "row_v_place": "unnest(range({n}))",
        "rows": "",
    },
    "postgres": _ZIPPED
    | _FROM_ONE
    | _AS_SUBQUERY
    | {
        "vector": "ARRAY[{all}]",
        "vector_size": "cardinality({v})",
        "item": "{v}[{place} + 1]",
        "as_numbers": "{v}::INT[]",
        # The slice starts the subscripts at 1, as they need not in a stored array.
        "as_vector": "CASE WHEN cardinality({v}) = {n} AND array_ndims({v}) = 1 "
        "THEN ({v}::FLOAT8[])[:] ELSE array_fill(NULL::FLOAT8, ARRAY[{n}]) END",
        "items": _WITH_ORDINALITY,
        "rows": "CROSS JOIN {items}",
    },
    "spark": _BY_ITEM
    | {
        "vector": "array({all})",
        "vector_size": "array_size({v})",
        "item": "get({v}, CAST({place} AS INT))",
        "as_vector": "CASE WHEN array_size({v}) = {n} THEN CAST({v} AS ARRAY<DOUBLE>) "
        "ELSE array_repeat(CAST(NULL AS DOUBLE), {n}) END",
        # SQL has no other way to the fields of a user-defined type.
        "dense": f"transform(array(from_json(to_json(named_struct('v', {{v}})), '{_ML_FIELDS}').v),"
        " v_ml -> CASE WHEN v_ml.type = 1 THEN v_ml.values ELSE transform("
        "array_repeat(0, v_ml.size), (v_item, v_place) -> COALESCE(get(v_ml.values, "
        "CAST(array_position(v_ml.indices, v_place) AS INT) - 1), 0)) END)[0]",
        "each": "transform({v}, (v_item, v_place) -> {body})",
        "present": "filter({each}, v_kept -> v_kept IS NOT NULL)",
        "sum": "aggregate({each}, 0e0, (v_sum, v_next) -> v_sum + v_next)",
        "min": "array_min({each})",
        "max": "array_max({each})",
        "rows": "LATERAL VIEW posexplode({v}) items AS v_place, v_item",
    },
    "clickhouse": _ZIPPED
    | {
        "v_place": "toInt64(v_place)",
        "vector": "[{all}]",
        # An array cannot be null, and is stored as an empty one.
        "vector_size": "nullIf(toInt64(length({v})), 0)",
        "item": "{v}[{place} + 1]",
        "as_vector": "arrayResize(if(length({v}) = {n}, CAST({v} AS Array(Nullable(Float64))), []),"
        " {n}, NULL)",
        "each": "arrayMap((v_item, v_other, v_place) -> {body}, {v}, {w}, range({n}))",
        "present": "arrayFilter(v_kept -> v_kept IS NOT NULL, {each})",
        **{op: f"arrayReduce('{op}', {{each}})" for op in ("sum", "min", "max")},
        "rows": "ARRAY JOIN {v} AS v_item, {w} AS v_other, range({n}) AS v_place",
    },
    "bigquery": _BY_ITEM
    | _AS_SUBQUERY
    | {
        "vector": "[{all}]",
        # A null array is stored as an empty one.
        "vector_size": "NULLIF(ARRAY_LENGTH({v}), 0)",
        "item": "{v}[SAFE_OFFSET({place})]",
        "as_numbers": "ARRAY(SELECT CAST(v_item AS INT64) FROM {items} ORDER BY v_place)",
        "as_vector": "CASE WHEN ARRAY_LENGTH({v}) = {n} THEN ARRAY(SELECT CAST(v_item AS FLOAT64) "
        "FROM {items} ORDER BY v_place) "
        "ELSE ARRAY(SELECT CAST(NULL AS FLOAT64) FROM UNNEST(GENERATE_ARRAY(1, {n}))) END",
        "items": "UNNEST({v}) AS v_item WITH OFFSET AS v_place",
        "rows": "CROSS JOIN {items}",
    },
    "snowflake": _BY_PLACE
    | {
        "vector": "ARRAY_CONSTRUCT({all})",
        "vector_size": "ARRAY_SIZE({v})",
        "item": "CAST(GET({v}, {place}) AS DOUBLE)",
        "row_v_place": "items.index",
        "row_v_item": "CAST(items.value AS DOUBLE)",
        "rows": ", LATERAL FLATTEN(INPUT => {v}) AS items",
    },
    "trino": _BY_PLACE
    | {
        "vector": "ARRAY[{all}]",
        "vector_size": "cardinality({v})",
        "item": "element_at({v}, {place} + 1)",
        # `sequence` and `repeat` give at most 10,000 items.
        "items": "flatten(transform(sequence(0, {n} - 1, 5000), "
        "v_start -> sequence(v_start, least(v_start + 5000, {n}) - 1)))",
        "as_vector": "CASE WHEN cardinality({v}) = {n} THEN CAST({v} AS ARRAY(DOUBLE)) "
        "ELSE transform({items}, v_place -> CAST(NULL AS DOUBLE)) END",
        "each": "transform({items}, v_place -> {body})",
        "present": "filter({each}, v_kept -> v_kept IS NOT NULL)",
        "sum": "reduce({each}, 0e0, (v_sum, v_next) -> v_sum + v_next, v_sum -> v_sum)",
        # One null would make these null.
        "min": "array_min({present})",
        "max": "array_max({present})",
        "row_v_item": "v_item",
        "row_v_other": "v_other",
        "row_v_place": "v_place - 1",
        "rows": f"CROSS JOIN {_WITH_ORDINALITY}",
    },
}


class _Words(dict[str, str]):
    """A dialect's templates, each filled in from the others when it is asked for."""

    def __init__(self, write: Writer, vectors: Sequence[Term], **given: object) -> None:
        v, w = (f"({write(one)})" if one.args else write(one) for one in (vectors[0], vectors[-1]))
        super().__init__({name: str(value) for name, value in given.items()}, v=v, w=w)
        self._dialect, self.syntax = write.dialect, _SYNTAX[write.dialect.name]

    def __missing__(self, name: str) -> str:
        if name.startswith("item_of_"):
            return self.syntax["item"].format(v=self[name[-1]], place=self["v_place"])
        if name not in self.syntax:
            raise UsageError(
                f"polconf cannot read this kind of list in {self._dialect.title}. Give each class "
                f"a column of its own, or pass {option('engine', 'polars')}."
            )
        return self.syntax[name].format_map(self)


def write_term(write: Writer, term: Term) -> str:
    op, args = term.op, term.args
    match op:
        case "vector":
            return _SYNTAX[write.dialect.name][op].format(all=", ".join(map(write, args)))
        case "item":
            return _Words(write, args[:1], place=f"({write(args[1])})")[op]
        case "long_pick":
            return write(call("item", listed(args[1:]), args[0]))
        case "has_null":
            nulls = Across("count", ITEM.is_null(), (ITEM.value,), term.value)
            return f"({write(Term('across', args, nulls))} > 0)"
        case "as_vector":
            width, dtype = term.value
            words = _Words(write, args, n=width)
            if dtype is not None and not dtype.inner.is_numeric() and "as_numbers" in words.syntax:
                words["v"] = words["as_numbers"]
            return words[op]
        case "across":
            return _across(write, args, term.value)
    return _Words(write, args)[op]


def _across(write: Writer, args: Sequence[Term], across: Across) -> str:
    given, body = dict(zip(across.names, args, strict=True)), across.body
    vectors = [given.pop(name) for name in (ITEM.value, OTHER_ITEM.value) if name in given]
    outer = _Words(write, vectors, n=across.width)

    def column(name: str) -> str:
        if name not in given:
            return outer[name]
        return f"({write(given[name])})" if given[name].args else write(given[name])

    def of(template: str, value: Term) -> str:
        written = type(write)(write.dialect, column)(value)
        as_they_are = {"each": outer["v"]} if value == ITEM else {}
        return _Words(write, vectors, n=across.width, body=written, **as_they_are)[template]

    match across.reduction:
        case "top":
            missing = of("sum", when(body.is_number(), 0.0, 1.0))
            return f"CASE WHEN {missing} = 0 THEN {of('max', body)} END"
        case "count":
            return of("sum", when(body, 1.0, 0.0))
        case "first":
            return of("min", when(body, PLACE))
        case "map":
            return of("each", body)
        case "labels":
            return of("present", when(body, call("long_pick", PLACE, *across.labels)))
    return of(across.reduction, body)


def write_unnest(
    write: Writer, step: Unnest, items: Callable[[Sequence[str]], list[str]]
) -> tuple[list[str], str]:
    """What to select, and what follows the FROM clause. `items` selects columns as they are."""
    words = _Words(write, [*map(col, step.vectors)], n=step.width)
    made = dict(zip(step.vectors, (ITEM.value, OTHER_ITEM.value), strict=False))
    made[step.place] = PLACE.value
    own = (words[f"row_{n}" if f"row_{n}" in words.syntax else n] for n in made.values())
    kept = items([name for name in step.names if name not in made])
    return [*kept, *(f"{sql} AS {name}" for sql, name in zip(own, made, strict=True))], words[
        "rows"
    ]

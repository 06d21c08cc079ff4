"""ZetaSQL, the reference engine of BigQuery's dialect, as a DB-API connection."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
from zetasql.core import ZetaSqlLocalService
from zetasql.types import LanguageOptions
from zetasql.wasi._pb2.zetasql.local_service import local_service_pb2 as service
from zetasql.wasi._pb2.zetasql.public import options_pb2 as options
from zetasql.wasi._pb2.zetasql.public import type_pb2 as types

_EPOCH = date(1970, 1, 1)
# For each type: its kind, and its name in the description of BigQuery's own driver.
_TYPES = {
    pl.Boolean(): (types.TYPE_BOOL, "BOOLEAN"),
    pl.Int64(): (types.TYPE_INT64, "INTEGER"),
    pl.Float64(): (types.TYPE_DOUBLE, "FLOAT"),
    pl.String(): (types.TYPE_STRING, "STRING"),
    pl.Date(): (types.TYPE_DATE, "DATE"),
    pl.Datetime("us"): (types.TYPE_DATETIME, "DATETIME"),
    pl.Datetime("us", "UTC"): (types.TYPE_TIMESTAMP, "TIMESTAMP"),
}
_NAMES = dict(_TYPES.values()) | {types.TYPE_BIGNUMERIC: "BIGNUMERIC"}
_PLAIN = {bool: "bool_value", int: "int64_value", float: "double_value", str: "string_value"}
# Where the fields of a DATETIME lie in its bits.
_BITS = {"year": 26, "month": 22, "day": 17, "hour": 12, "minute": 6, "second": 0}


def _set_type(proto, dtype):
    if isinstance(dtype, pl.List):
        proto.type_kind = types.TYPE_ARRAY
        _set_type(proto.array_type.element_type, dtype.inner)
    else:
        proto.type_kind = _TYPES[dtype][0]


def _set_value(proto, value):
    if isinstance(value, list):
        proto.array_value.SetInParent()
        for element in value:
            _set_value(proto.array_value.element.add(), element)
    elif isinstance(value, datetime) and value.tzinfo:
        proto.timestamp_value.FromDatetime(value)
    elif isinstance(value, datetime):
        bits = sum(getattr(value, field) << shift for field, shift in _BITS.items())
        proto.datetime_value.bit_field_datetime_seconds = bits
        proto.datetime_value.nanos = value.microsecond * 1000
    elif isinstance(value, date):
        proto.date_value = (value - _EPOCH).days
    elif value is not None:
        setattr(proto, _PLAIN[type(value)], value)


def _value(proto):
    field = proto.WhichOneof("value")
    value = field and getattr(proto, field)
    if field == "array_value":
        return [*map(_value, value.element)]
    if field == "bignumeric_value":
        return Decimal(f"{int.from_bytes(value, 'little', signed=True)}e-38")
    if field == "date_value":
        return _EPOCH + timedelta(value)
    if field == "timestamp_value":
        return value.ToDatetime(UTC)
    if field == "datetime_value":
        bits, fields = value.bit_field_datetime_seconds, {}
        for name, shift in _BITS.items():
            fields[name], bits = divmod(bits, 1 << shift)
        return datetime(**fields, microsecond=value.nanos // 1000)
    return value


def _field(column):
    """As BigQuery's API describes a column."""
    is_array = column.type.type_kind == types.TYPE_ARRAY
    kind = (column.type.array_type.element_type if is_array else column.type).type_kind
    mode = "REPEATED" if is_array else "NULLABLE"
    return {"name": column.name, "type": _NAMES.get(kind), "mode": mode}


class Connection:
    """Its own cursor. `tables` maps names to frames."""

    def __init__(self):
        self.tables = {}
        self._client = ZetaSqlLocalService.get_instance().wasm_client
        self._language = LanguageOptions.maximum_features().to_proto()
        self._language.product_mode = options.PRODUCT_EXTERNAL

    def cursor(self):
        return self

    def execute(self, sql):
        request = service.EvaluateQueryRequest(sql=sql)
        request.options.language_options.CopyFrom(self._language)
        request.simple_catalog.builtin_function_options.language_options.CopyFrom(self._language)
        for name, frame in self.tables.items():
            if f"`{name}`" not in sql:
                continue
            table = request.simple_catalog.table.add(name=name)
            for column, dtype in frame.schema.items():
                _set_type(table.column.add(name=column).type, dtype)
            rows = request.table_content[name].table_data
            rows.SetInParent()
            for row in frame.iter_rows():
                cells = rows.row.add().cell
                for value in row:
                    _set_value(cells.add(), value)
        response = self._client.call_grpc_func(
            "ZetaSqlLocalService_EvaluateQuery", request, service.EvaluateQueryResponse
        )
        self.description = [
            (column.name, _NAMES.get(column.type.type_kind), None, None, None, None, True)
            for column in response.prepared.columns
        ]
        self.fields = [*map(_field, response.prepared.columns)]
        self._rows = [tuple(map(_value, row.cell)) for row in response.content.table_data.row]

    def fetchall(self):
        return self._rows

    def close(self):
        pass

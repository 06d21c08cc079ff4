"""The real engines of the fixture `run`. Each stores a test's frame as a table."""

import json
import time
from contextlib import closing, contextmanager, suppress
from itertools import count

import polars as pl

import polconf as pcf
from polconf.backends.sql.dialects import DIALECTS
from tests.runners import Runner, without_problem
from tests.warehouses import servers

_NUMBERS = count()


class Warehouse(Runner):
    lacks = ()
    """Types that are stored as wider ones, and declared in `schema=`."""
    describes_lists = True

    def __init__(self, connection):
        self.connection = connection

    def create(self, name, frame):
        raise NotImplementedError

    def execute(self, sql):
        """The names and rows of a statement's result, with no help from polconf."""
        cursor = self.connection.cursor()
        cursor.execute(sql)
        rows = [*map(tuple, cursor.fetchall())]
        return [column[0] for column in cursor.description or ()], rows

    def emitted(self, sql):
        names, rows = self.execute(sql)
        return without_problem(pl.DataFrame(rows, names, orient="row", infer_schema_length=None))

    def _stored_type(self, dtype):
        if isinstance(dtype, pl.List):
            return pl.List(self._stored_type(dtype.inner))
        if isinstance(dtype, pl.Datetime):
            return pl.Datetime("us", dtype.time_zone and "UTC")
        if dtype in (pl.Categorical, pl.Enum, pl.Null):
            return pl.String()
        if dtype.is_unsigned_integer() or dtype in self.lacks:
            return pl.Int64() if dtype.is_integer() else pl.Float64()
        return dtype

    def declared(self, frame, stored):
        return {
            name: dtype
            for name, dtype in frame.schema.items()
            if dtype != stored[name].dtype or (dtype == pl.List and not self.describes_lists)
        }

    def load(self, frame, name=None):
        """Stores the frame. Returns the table's name, and the types that it could not keep."""
        name = name or f"rows_{next(_NUMBERS)}"
        stored = pl.DataFrame([column.cast(self._stored_type(column.dtype)) for column in frame])
        self.create(name, stored)
        return name, self.declared(frame, stored)

    def store(self, frame):
        name, schema = self.load(frame)
        return pcf.table(name, self.connection, schema, dialect=self.dialect)

    def open(self, frame):
        return self.store(frame), {}, lambda query: query.collect()


class Postgres(Warehouse):
    dialect, lacks = "postgres", (pl.Int8, pl.Float16)

    @classmethod
    @contextmanager
    def started(cls):
        import psycopg

        with servers.postgres() as url, psycopg.connect(url, autocommit=True) as connection:
            runner = cls(connection)
            runner.url = url
            yield runner

    def create(self, name, frame):
        servers.copy_to_postgres(self.connection, name, frame)


class Spark(Warehouse):
    dialect, lacks = "spark", (pl.Float16,)

    @classmethod
    @contextmanager
    def started(cls):
        settings = {
            "spark.sql.session.timeZone": "Pacific/Auckland",
            # For a few rows, planning and compiling are all the work.
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        }
        with servers.spark(settings=settings) as session:
            yield cls(session)

    def create(self, name, frame):
        from pyspark.sql.pandas.types import from_arrow_schema

        rows = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        schema = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
        self.connection.createDataFrame(rows, schema).createTempView(name)

    def execute(self, sql):
        rows = self.connection.sql(sql).toArrow()
        return rows.column_names, list(zip(*(c.to_pylist() for c in rows.columns), strict=True))


class ClickHouse(Warehouse):
    dialect, lacks = "clickhouse", (pl.Float16,)

    @classmethod
    @contextmanager
    def started(cls):
        import chdb

        with closing(chdb.connect(":memory:")) as connection:
            connection.query("SET session_timezone = 'Pacific/Auckland'")
            # Servers before 26.1 refuse what this would let through.
            connection.query("SET use_variant_as_common_type = 0")
            yield cls(connection)

    def declared(self, frame, stored):
        # Every timestamp is an instant.
        naive = {name: dtype for name, dtype in frame.schema.items() if dtype == pl.Datetime("us")}
        return super().declared(frame, stored) | naive

    def create(self, name, frame):
        import tempfile

        import pyarrow.feather

        def fitted(column):
            # An array cannot be null, and one that holds a null is missing just the same.
            return column.fill_null([None]) if column.dtype == pl.List else column

        rows = pl.DataFrame(list(map(fitted, frame))).to_arrow(compat_level=pl.CompatLevel.oldest())
        # As in most tables, only a column that holds a null is Nullable.
        fields = (f.with_nullable(rows[f.name].null_count > 0) for f in rows.schema)
        with tempfile.NamedTemporaryFile() as file:
            pyarrow.feather.write_feather(rows.cast(pyarrow.schema(fields)), file.name)
            self.connection.query(
                f"CREATE TABLE {name} ENGINE = Memory AS SELECT * FROM file('{file.name}', Arrow) "
                "SETTINGS schema_inference_make_columns_nullable = 'auto', "
                "schema_inference_use_cache_for_file = 0"
            )

    def execute(self, sql):
        rows = self.connection.query(sql, "ArrowTable")
        return rows.column_names, list(zip(*(c.to_pylist() for c in rows.columns), strict=True))


class BigQuery(Warehouse):
    dialect = "bigquery"
    lacks = (pl.Int8, pl.Int16, pl.Int32, pl.Float16, pl.Float32, pl.Decimal)
    describes_lists = False

    @classmethod
    @contextmanager
    def started(cls):
        from tests.warehouses import zeta

        yield cls(zeta.Connection())

    def create(self, name, frame):
        self.connection.tables[name] = frame


class Trino(Warehouse):
    dialect, lacks = "trino", (pl.Float16,)
    _TYPES = servers.SQL_TYPES | {pl.Int8: "tinyint", pl.String: "varchar"}

    @classmethod
    @contextmanager
    def started(cls):
        import trino

        with servers.trino() as port:
            settings = {"host": "127.0.0.1", "port": port, "user": "tests", "catalog": "memory"}
            settings |= {"schema": "default", "timezone": "Pacific/Auckland"}
            with trino.dbapi.connect(**settings) as connection:
                runner = cls(connection)
                runner.settings = settings
                runner.await_worker()
                yield runner

    def await_worker(self):
        """The server takes queries a moment before it has a node to run them on."""
        import trino

        self.execute("CREATE TABLE warm_up AS SELECT 1 AS one")
        for _ in range(600):
            with suppress(trino.exceptions.TrinoQueryError):
                return self.execute("SELECT one, COUNT(*) FROM warm_up GROUP BY one")
            time.sleep(0.2)
        raise RuntimeError("Trino has no worker.")

    def _type(self, dtype):
        if isinstance(dtype, pl.List):
            return f"array({self._type(dtype.inner)})"
        if isinstance(dtype, pl.Datetime):
            return "timestamp(6) with time zone" if dtype.time_zone else "timestamp(6)"
        if isinstance(dtype, pl.Decimal):
            return f"decimal({dtype.precision}, {dtype.scale})"
        return self._TYPES[dtype.base_type()]

    def _column(self, column):
        """An array of the values, from one text, which Trino reads far faster than VALUES."""

        def as_text(value):
            if isinstance(value, list):
                return [*map(as_text, value)]
            if isinstance(value, float):
                return json.dumps(value)
            return None if value is None else str(value)

        texts = DIALECTS["trino"].text(json.dumps(as_text(column.to_list())))
        inner = "array(varchar)" if column.dtype == pl.List else "varchar"
        parsed = f"CAST(json_parse({texts}) AS array({inner}))"
        return f"CAST({parsed} AS array({self._type(column.dtype)}))"

    def create(self, name, frame):
        names = ", ".join(map(DIALECTS["trino"].quoted, frame.columns))
        for index, part in enumerate([*frame.iter_slices(5_000)] or [frame]):
            rows = f"SELECT * FROM UNNEST({', '.join(map(self._column, part))}) AS t({names})"
            self.execute(
                f"INSERT INTO {name} {rows}" if index else f"CREATE TABLE {name} AS {rows}"
            )


class Snowflake(Warehouse):
    """Not the engine itself: see `translated`."""

    dialect, lacks = "snowflake", (pl.Int8, pl.Int16, pl.Int32, pl.Float16, pl.Float32)
    describes_lists = False

    @classmethod
    @contextmanager
    def started(cls):
        from tests.warehouses import translated

        yield cls(translated.Connection())

    def create(self, name, frame):
        stored = frame.rename(DIALECTS["snowflake"].folded)
        self.connection.database.from_arrow(stored.to_arrow()).create(name)

    def execute(self, sql):
        names, rows = super().execute(sql)
        return [
            name.lower() if name.isidentifier() and name.isupper() else name for name in names
        ], rows


WAREHOUSES = {
    runner.dialect: runner for runner in (Postgres, Spark, ClickHouse, BigQuery, Snowflake, Trino)
}

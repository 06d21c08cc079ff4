"""Starts the real engines, for tests and benchmarks. Each is reachable from this machine only."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl

SQL_TYPES = {
    pl.Boolean: "boolean",
    pl.Int16: "smallint",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.String: "text",
    pl.Date: "date",
    pl.Time: "time",
}


def _postgres_folder():
    # Debian keeps the server's programs off the PATH.
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    initdb = shutil.which("initdb") or max(debian, default=None)
    if not initdb:
        raise RuntimeError("PostgreSQL's server is not installed: initdb was not found.")
    return Path(initdb).parent


@contextmanager
def postgres():
    """A new server on a Unix socket. Yields its URL."""
    programs = _postgres_folder()
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="polconf-pg-") as folder:

        def call(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        # A locale that sorts text otherwise than Polars does, as most servers' do.
        locale = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en-US"]
        call("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync", *locale)
        options = f"-k {folder} -c listen_addresses='' -c fsync=off -c timezone=Pacific/Auckland"
        call("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://postgres@/postgres?host={folder}"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


def _postgres_type(dtype):
    if isinstance(dtype, pl.List):
        return f"{_postgres_type(dtype.inner)}[]"
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if isinstance(dtype, pl.Decimal):
        return f"numeric({dtype.precision}, {dtype.scale})"
    return SQL_TYPES[dtype.base_type()]


def copy_to_postgres(connection, name, frame):
    """Makes a table of the frame, over a psycopg connection."""
    from psycopg.sql import SQL, Identifier

    table = Identifier(name)
    columns = (Identifier(n) + SQL(f" {_postgres_type(t)}") for n, t in frame.schema.items())
    connection.execute(SQL("CREATE TABLE {} ({})").format(table, SQL(", ").join(columns)))
    nested = any(dtype.is_nested() for dtype in frame.dtypes)
    copying = SQL("COPY {} FROM STDIN" + " (FORMAT csv)" * (not nested)).format(table)
    with connection.cursor().copy(copying) as copy:
        if nested:
            for row in frame.iter_rows():
                copy.write_row(row)
        else:
            for part in frame.iter_slices(100_000):
                copy.write(part.write_csv(include_header=False))
    connection.execute(SQL("ANALYZE {}").format(table))


@contextmanager
def spark(master="local[1]", settings=None):
    """A SparkSession. The master `local-cluster[2,1,2048]` has two executor processes."""
    import pyspark
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory(prefix="polconf-spark-") as folder:
        os.environ |= {
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_HOME": str(Path(pyspark.__file__).parent),
            "SPARK_SCALA_VERSION": "2.13",
            "PYSPARK_PYTHON": sys.executable,
        }
        own = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.warehouse.dir": folder,
            "spark.local.dir": folder,
        }
        session = (
            SparkSession.builder.master(master).config(map=own | (settings or {})).getOrCreate()
        )
        try:
            yield session
        finally:
            session.stop()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _trino_settings(folder, port):
    return {
        "config.properties": [
            "coordinator=true",
            "node-scheduler.include-coordinator=true",
            f"http-server.http.port={port}",
            "http-server.log.enabled=false",
            f"discovery.uri=http://127.0.0.1:{port}",
            f"plugin.dir={folder}/plugins",
            "query.max-history=20",
            "query.min-expire-age=10s",
            # For a few rows, planning and starting the tasks are all the work.
            "task.concurrency=1",
        ],
        "node.properties": [
            "node.environment=test",
            "node.id=one",
            "node.bind-ip=127.0.0.1",
            "node.internal-address=127.0.0.1",
            f"node.data-dir={folder}/data",
        ],
        "jvm.config": [
            "-server",
            "-Xmx2G",
            "-XX:+UseG1GC",
            "-XX:TieredStopAtLevel=1",
            "-XX:ReservedCodeCacheSize=400M",
            "-Djdk.attach.allowAttachSelf=true",
        ],
        "catalog/memory.properties": ["connector.name=memory", "memory.max-data-per-node=256MB"],
    }


def _is_started(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    with suppress(OSError, ValueError, KeyError), closing(connection):
        connection.request("GET", "/v1/info")
        return not json.load(connection.getresponse())["starting"]
    return False


@contextmanager
def trino():
    """A new server, from the environment of conda-forge's trino-server. Yields its port."""
    home = Path(os.environ.get("TRINO", Path(sys.prefix) / "trino"))
    server, port = home / "opt/trino-server", free_port()
    if not server.exists():
        raise RuntimeError(f"Trino is not installed in {home}. Name its environment in TRINO.")
    with tempfile.TemporaryDirectory(prefix="polconf-trino-") as folder:
        for name, lines in _trino_settings(folder, port).items():
            (path := Path(folder, "etc", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n".join(lines))
        Path(folder, "plugins").mkdir()
        Path(folder, "plugins/memory").symlink_to(server / "plugin/memory")
        command = [sys.executable, server / "bin/launcher.py", "run", "--etc-dir", f"{folder}/etc"]
        java = os.environ | {"PATH": f"{home}/bin:{os.environ['PATH']}"}
        with (
            Path(folder, "log").open("w") as log,
            subprocess.Popen(command, env=java, stdout=log, stderr=log) as process,
        ):
            try:
                while not _is_started(port):
                    if process.poll() is not None:
                        raise RuntimeError(Path(log.name).read_text()[-3000:])
                    time.sleep(0.5)
                yield port
            finally:
                process.kill()


@contextmanager
def snowflake():
    """fakesnow, which speaks Snowflake's protocol over DuckDB. Yields the connector's settings."""
    # Else the connector asks the clouds' metadata services where it runs.
    os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
    import fakesnow

    quiet = {"CLIENT_TELEMETRY_ENABLED": False}
    with fakesnow.server(host="127.0.0.1", session_parameters=quiet) as settings:
        yield settings | {"database": "shop", "schema": "ml", "network_timeout": 60}

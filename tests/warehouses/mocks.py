"""Servers that speak the protocols of BigQuery and Databricks to their real clients."""

import json
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@contextmanager
def _serving(answer):
    """`answer` turns the body of a POST into a status and a body. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = answer(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _bigquery_cell(value):
    if isinstance(value, list):
        return {"v": [*map(_bigquery_cell, value)]}
    if isinstance(value, datetime):
        return {"v": str(round(value.timestamp() * 1e6)) if value.tzinfo else value.isoformat()}
    return {"v": None if value is None else str(value)}


@contextmanager
def bigquery(zeta):
    """A `bigquery.Client` whose queries ZetaSQL answers."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.bigquery import Client

    def answer(body):
        try:
            zeta.execute(json.loads(body)["query"])
        except Exception as error:
            return 400, json.dumps({"error": {"code": 400, "message": str(error)}}).encode()
        rows = [{"f": [*map(_bigquery_cell, row)]} for row in zeta.fetchall()]
        result = {"jobComplete": True, "queryId": "one", "totalRows": str(len(rows)), "rows": rows}
        return 200, json.dumps(result | {"schema": {"fields": zeta.fields}}).encode()

    with _serving(answer) as address:
        options = {"api_endpoint": f"http://{address}"}
        with Client("tests", AnonymousCredentials(), client_options=options) as client:
            yield client


@contextmanager
def databricks(session):
    """A connection of the Databricks SQL connector, whose statements Spark answers."""
    import pyarrow as pa
    from databricks import sql
    from databricks.sql.thrift_api.TCLIService import TCLIService
    from databricks.sql.thrift_api.TCLIService import ttypes as t
    from thrift.protocol.TBinaryProtocol import TBinaryProtocol
    from thrift.transport.TTransport import TMemoryBuffer

    fine = t.TStatus(t.TStatusCode.SUCCESS_STATUS)
    handle = t.THandleIdentifier(guid=b"1" * 16, secret=b"2" * 16)

    def direct_results(rows):
        # The client takes the types from Arrow's schema.
        any_type = t.TTypeDesc([t.TTypeEntry(t.TPrimitiveTypeEntry(t.TTypeId.STRING_TYPE))])
        columns = [t.TColumnDesc(name, any_type, i) for i, name in enumerate(rows.column_names)]
        batches = [
            t.TSparkArrowBatch(batch.serialize().to_pybytes(), batch.num_rows)
            for batch in rows.to_batches() or [pa.RecordBatch.from_pylist([], rows.schema)]
        ]
        return t.TSparkDirectResults(
            t.TGetOperationStatusResp(fine, t.TOperationState.FINISHED_STATE),
            t.TGetResultSetMetadataResp(
                fine,
                t.TTableSchema(columns),
                resultFormat=t.TSparkRowSetType.ARROW_BASED_SET,
                lz4Compressed=False,
                arrowSchema=rows.schema.serialize().to_pybytes(),
            ),
            t.TFetchResultsResp(fine, False, t.TRowSet(0, [], arrowBatches=batches)),
            t.TCloseOperationResp(fine),
        )

    class Service:
        def OpenSession(self, _):
            version = t.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V7
            return t.TOpenSessionResp(fine, version, t.TSessionHandle(handle))

        def CloseSession(self, _):
            return t.TCloseSessionResp(fine)

        def ExecuteStatement(self, request):
            operation = t.TOperationHandle(handle, t.TOperationType.EXECUTE_STATEMENT, True)
            results = direct_results(session.sql(request.statement).toArrow())
            return t.TExecuteStatementResp(fine, operation, directResults=results)

    def answer(body):
        reply = TMemoryBuffer()
        protocols = map(TBinaryProtocol, (TMemoryBuffer(body), reply))
        TCLIService.Processor(Service()).process(*protocols)
        return 200, reply.getvalue()

    with _serving(answer) as address:
        own = {"_connection_uri": f"http://{address}/sql", "_retry_stop_after_attempts_count": 1}
        with sql.connect(address, "/sql", "token", enable_telemetry=False, **own) as connection:
            yield connection

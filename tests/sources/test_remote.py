"""URLs, against a small S3 look-alike on this machine."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import parse_qs, unquote, urlsplit

import polars as pl
import pytest

import polconf as pcf
from tests.cli.conftest import polconf  # noqa: F401

KEY, SECRET = "made-up-key", "made-up-secret"


def parquet(scores):
    pl.DataFrame({"y": 1, "s": scores}).write_parquet(buffer := BytesIO())
    return buffer.getvalue()


OBJECTS = {
    "preds/day=01/a.parquet": parquet([1]),
    "preds/day=1/b.parquet": parquet([0.7, 0.2]),
    "preds/_temporary/c.parquet": parquet([0.1]),
    "preds/README.md": b"Notes",
    "mixed/a.parquet": parquet([1]),
    "mixed/rows.csv": b"y,s",
}


class Store(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query, name = parse_qs(url.query), unquote(url.path).removeprefix("/bucket/")
        signed = query.get("signature") == [SECRET]
        if not signed and f"Credential={KEY}/" not in self.headers.get("Authorization", ""):
            return self.answer(403)
        if "list-type" in query:
            entries = "".join(
                f"<Contents><Key>{key}</Key><Size>{len(data)}</Size>"
                "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                for key, data in sorted(OBJECTS.items())
                if key.startswith(query.get("prefix", [""])[0])
                and key > query.get("start-after", [""])[0]
            )
            return self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())
        if (data := OBJECTS.get(name)) is None:
            return self.answer(404)
        if "Range" not in self.headers:
            return self.answer(200, data)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        places = range(len(data))
        span = places[int(first) : int(last or len(data)) + 1] if first else places[-int(last) :]
        return self.answer(
            206, data[span.start : span.stop], f"bytes {span[0]}-{span[-1]}/{len(data)}"
        )

    do_HEAD = do_GET

    def answer(self, status, body=b"", part=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
        self.send_header("ETag", '"1"')
        if part:
            self.send_header("Content-Range", part)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def address():
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def options(address, monkeypatch):
    """Complete, so that the client looks nowhere else for a credential, region or endpoint."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return {
        "aws_endpoint_url": address,
        "aws_region": "test",
        "aws_access_key_id": KEY,
        "aws_secret_access_key": SECRET,
        "aws_allow_http": "true",
    }


def recall(source, by=None, **options):
    return pcf.binary(source, truth="y", score="s", **options).metrics("recall", by=by)


@pytest.mark.parametrize("url", ["s3://bucket/preds/", "s3://bucket/preds/*/*.parquet"])
def test_folders_and_globs(options, engine, url):
    query = recall(url, "day", storage_options=options, engine=engine)
    assert query.collect().rows() == [("01", 1, 0, 1.0), ("1", 2, 0, 0.5)]
    assert "s3://bucket/preds/" in query.sql()
    assert SECRET not in query.sql()


def test_a_refusal_shows_no_secret(options, engine):
    wrong = options | {"aws_access_key_id": "another-key"}
    with pytest.raises(pcf.SourceError, match=r"403.*storage_options=") as caught:
        recall("s3://bucket/preds/day=1/b.parquet", storage_options=wrong, engine=engine)
    assert "another-key" not in str(caught.value)


def test_a_signed_url_stays_out_of_sql_and_errors(address, engine):
    url = f"{address}/bucket/preds/day=1/b.parquet?signature={SECRET}"
    query = recall(url, engine=engine)
    assert query.collect().rows() == [(2, 0, 0.5)]
    with pytest.raises(pcf.SourceError, match=r"gone\.parquet") as caught:
        recall(url.replace("b.parquet", "gone.parquet"), engine=engine)
    assert SECRET not in query.sql() + str(caught.value)


def test_the_command_line(request, options):
    pairs = [part for pair in options.items() for part in ("--storage-options", "=".join(pair))]
    cli = request.getfixturevalue("polconf")
    assert (
        cli.rows("metrics", "s3://bucket/preds/", "--truth", "y", "--score", "s", *pairs)[0]["n"]
        == 3
    )


def test_mistakes(options):
    with pytest.raises(pcf.SourceError, match="s3://bucket/none/"):
        recall("s3://bucket/none/", storage_options=options)
    for url in ("s3://bucket/rows.csv", "s3://bucket/mixed/"):
        with pytest.raises(pcf.UsageError, match=r"Only Parquet.*rows\.csv"):
            recall(url, storage_options=options)


def test_a_delta_table(options, engine, tmp_path, monkeypatch):
    for score in (0.1, 0.9):
        pl.DataFrame({"y": 1, "s": [score], "g": "a"}).write_delta(
            tmp_path, mode="overwrite", delta_write_options={"partition_by": ["g"]}
        )
    for file in (file for file in tmp_path.rglob("*") if file.is_file()):
        monkeypatch.setitem(OBJECTS, f"lake/table/{file.relative_to(tmp_path)}", file.read_bytes())
    given = {"storage_options": options, "engine": engine}
    for url in ("s3://bucket/lake/table", "s3://bucket/lake/table/"):
        assert recall(url, **given).collect().rows() == [(1, 0, 1.0)]
    assert recall(url, version=0, **given).collect().rows() == [(1, 0, 0.0)]
    for inside in ("table/g=a/", "table/*/*.parquet", "", "*/*/*.parquet"):
        with pytest.raises(pcf.SourceError, match="table's own folder"):
            recall(f"s3://bucket/lake/{inside}", **given)

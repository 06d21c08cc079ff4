"""Delta and Iceberg tables, as their own libraries write them."""

import json
import pickle
import struct
import uuid
import zlib
from pathlib import Path

import duckdb
import polars as pl
import pytest
from deltalake import DeltaTable
from pyiceberg.catalog.sql import SqlCatalog
from pyroaring import BitMap

import polconf as pcf

WRONG = pl.DataFrame({"y": [0, 1, 0, 1], "p": [1, 0, 1, 0], "g": ["a", "a", "b", "b"]})
RIGHT = WRONG.with_columns(p="y")


def accuracy(source, by=None, **options):
    return pcf.binary(source, truth="y", pred="p", **options).metrics("accuracy", by=by)


@pytest.fixture
def delta(tmp_path):
    for rows in (WRONG, RIGHT):
        options = {"partition_by": ["g"]}
        rows.write_delta(tmp_path / "table", mode="overwrite", delta_write_options=options)
    return tmp_path / "table"


@pytest.fixture
def iceberg(tmp_path):
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("lake")
    table = catalog.create_table("lake.table", WRONG.to_arrow().schema)
    table.append(WRONG.to_arrow())
    table.overwrite(RIGHT.to_arrow())
    yield table
    catalog.close()


def test_delta_gives_its_current_snapshot(delta, engine):
    for source in (delta, f"{delta}/", delta.as_uri(), DeltaTable(delta)):
        query = accuracy(source, "g", engine=engine)
        assert query.collect().rows() == [("a", 2, 0, 1), ("b", 2, 0, 1)]
        assert accuracy(source, version=0, engine=engine).collect().rows() == [(4, 0, 0)]
        assert "parquet" not in query.sql()
    with pytest.raises(pcf.UsageError, match=r"no version=2\. The latest is 1"):
        accuracy(delta, version=2)


def test_an_evaluation_keeps_its_snapshot(delta, iceberg, engine):
    table = DeltaTable(delta)
    queries = [accuracy(source, engine=engine) for source in (delta, table, iceberg)]
    WRONG.write_delta(table, mode="append")
    iceberg.append(WRONG.to_arrow())
    for query in (*queries, *pickle.loads(pickle.dumps(queries))):
        assert query.collect().rows() == [(4, 0, 1)]


def test_deletion_vectors(tmp_path, engine):
    """The library reads them but writes none, so the deletion follows the protocol by hand."""
    enabled = {"configuration": {"delta.enableDeletionVectors": "true"}}
    pl.concat([WRONG, RIGHT]).rechunk().write_delta(tmp_path, delta_write_options=enabled)
    log = tmp_path / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(range(4)).serialize()
    file = tmp_path / f"deletion_vector_{uuid.UUID(int=1)}.bin"
    size, checksum = (struct.pack(">I", n) for n in (len(bitmap), zlib.crc32(bitmap)))
    file.write_bytes(b"\x01" + size + bitmap + checksum)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 19 + "1", "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 4}
    commit = [
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector}},
    ]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, commit)))
    assert accuracy(tmp_path, engine=engine).collect().rows() == [(4, 0, 1)]
    assert accuracy(tmp_path, engine=engine, version=0).collect().rows() == [(8, 0, 0.5)]


def test_iceberg_gives_its_current_snapshot(iceberg, tmp_path, engine):
    metadata = Path(iceberg.metadata_location.removeprefix("file://"))
    folder = metadata.parents[1]
    with pytest.raises(pcf.SourceError, match="current metadata file"):
        accuracy(folder)
    (metadata.parent / "v3.metadata.json").write_bytes(metadata.read_bytes())
    (metadata.parent / "version-hint.text").write_text("3\n")
    first = iceberg.snapshots()[0].snapshot_id
    for source in (iceberg, metadata, iceberg.metadata_location, folder):
        assert accuracy(source, engine=engine).collect().rows() == [(4, 0, 1)]
        assert accuracy(source, engine=engine, version=first).collect().rows() == [(4, 0, 0)]
    (metadata.parent / "v4.metadata.json").write_bytes(metadata.read_bytes())
    for source in (folder, folder / "data", folder / "data/*.parquet", tmp_path):
        with pytest.raises(pcf.SourceError, match="current metadata file"):
            accuracy(source)


def test_a_part_of_a_delta_table_is_refused(delta):
    files = sorted(delta.rglob("*.parquet"))
    for source in (delta / "g=a", delta / "**/*.parquet", delta.parent, files):
        with pytest.raises(pcf.SourceError, match="table's own folder"):
            accuracy(source)
    assert accuracy(files[0]).collect()["n"][0] == 2


@pytest.mark.parametrize(("log", "name"), [(".hoodie", "Hudi"), ("_spark_metadata", "Spark")])
def test_other_table_formats_are_refused(tmp_path, log, name):
    (tmp_path / log).mkdir()
    RIGHT.write_parquet(tmp_path / "part-0.parquet")
    for source in (tmp_path, tmp_path / "*.parquet"):
        with pytest.raises(pcf.SourceError, match=f"table of {name}.* Read it with Spark"):
            accuracy(source)


def test_a_missing_extra_is_named(delta, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(pcf.UsageError, match=r"polconf\[delta\]"):
        accuracy(delta)


def test_a_plain_delta_table_is_read_by_its_current_files(tmp_path, engine):
    for rows in (WRONG, RIGHT):
        rows.write_delta(tmp_path, mode="overwrite")
    query = accuracy(tmp_path, engine=engine)
    assert query.collect().rows() == [(4, 0, 1)]
    with duckdb.connect() as connection:
        assert connection.sql(query.sql(checks=False)).fetchall() == [(4, 0, 1)]

from datetime import UTC, date, datetime
from math import nan

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest

import polconf as pcf

ONE = {"y": [1], "s": [0.7]}


@pytest.fixture
def save(tmp_path):
    def save(name, columns=ONE):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(columns).write_parquet(path)
        return path

    return save


@pytest.fixture(params=["polars", "duckdb", "sql"])
def recall(request):
    """The keys, n, n_missing and recall of a source."""

    def recall(source, by=None, **options):
        engine = None if request.param == "sql" else request.param
        query = pcf.binary(source, truth="y", score="s", engine=engine, **options).metrics(
            "recall", by=by
        )
        if engine is not None:
            return query.collect().rows()
        with duckdb.connect() as connection:
            return connection.sql(query.sql(checks=False)).fetchall()

    return recall


def test_paths_globs_folders_and_lists(save, tmp_path, recall):
    a, b = save("a.parquet"), save("deep/er/b.parquet")
    for litter in ("_SUCCESS", ".a.parquet.crc", "_temporary/c.parquet", "README.md"):
        save(litter)
    sources = {
        1: [a, str(a), tmp_path / "*.parquet", [a, a], tmp_path / "deep"],
        2: [tmp_path, tmp_path / "**/*.parquet", (a, b), [tmp_path, b]],
    }
    for rows, ways in sources.items():
        assert [recall(source)[0][0] for source in ways] == [rows] * len(ways)


@pytest.mark.parametrize(
    "name", ["r[1].parquet", "r?.parquet", "r*.parquet", "it's.parquet", "d[1]/r.parquet"]
)
def test_a_path_that_exists_is_no_pattern(save, recall, name):
    save("r1.parquet", {"y": [1, 1], "s": [0.1, 0.1]})
    save("d1/r.parquet", {"y": [1, 1], "s": [0.1, 0.1]})
    path = save(name)
    assert recall(path.parent if "/" in name else path) == [(1, 0, 1.0)]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["01", "1"], ["01", "1"]),
        (["10", "9", "__HIVE_DEFAULT_PARTITION__"], [9, 10, None]),
        (["2026-01-02"], [date(2026, 1, 2)]),
        (["2026-03-01%2010%3A00%3A00", "NaT"], [datetime(2026, 3, 1, 10), None]),
        (["2026-03-01T10:00:00.5"], [datetime(2026, 3, 1, 10, 0, 0, 500_000)]),
        (["true", "False"], [False, True]),
        (["1", "NULL"], [1, None]),
        (["2026-13-45"], ["2026-13-45"]),
        (["NA", "a%20b%2Fc", "a+b", "NULL"], ["NA", "NULL", "a b/c", "a+b"]),
    ],
)
def test_partitions(save, tmp_path, recall, folders, expected):
    for folder in folders:
        save(f"seg={folder}/other=1/part.parquet")
    assert [row[0] for row in recall(tmp_path, "seg")] == expected


def test_a_real_column_wins_over_a_folder(save, tmp_path, recall):
    save("y=0/part.parquet")
    assert recall(tmp_path) == [(1, 0, 1.0)]


def test_the_truth_may_be_a_partition(save, tmp_path, recall):
    save("y=1/part.parquet", {"s": [0.7, 0.2]})
    save("y=0/part.parquet", {"s": [0.7]})
    assert recall(tmp_path) == [(3, 0, 0.5)]


@pytest.mark.parametrize("first", [pl.Int64, pl.Float32, pl.Null])
def test_types_widen_across_files(save, tmp_path, recall, first):
    save("a.parquet", {"y": [1], "s": pl.Series([None if first == pl.Null else 1], dtype=first)})
    save("b.parquet", {"s": [0.7, 0.8], "y": pl.Series([1, 1], dtype=pl.Int8)})
    assert recall(tmp_path, threshold=0.75) == [(2, 1, 0.5) if first == pl.Null else (3, 0, 2 / 3)]


def test_a_column_that_a_file_lacks_is_missing_there(save, tmp_path, recall):
    save("a.parquet", {"s": [0.7]})
    save("b.parquet", ONE | {"g": pl.Series(["x"], dtype=pl.Categorical)})
    save("c.parquet", {"unrelated": [1, 2]})
    assert recall(tmp_path, "g") == [("x", 1, 0, 1.0), (None, 0, 3, None)]


def test_types_that_cannot_meet_are_refused_only_if_named(save, tmp_path, engine):
    save("a.parquet", ONE | {"g": [1]})
    save("b.parquet", ONE | {"g": [["x"]]})
    evaluation = pcf.binary(tmp_path, truth="y", score="s", engine=engine)
    assert evaluation.sizes().collect().row(0)[:2] == (2, 0)
    with pytest.raises(pcf.SourceError, match=r"Int64 in .*a\.parquet"):
        evaluation.sizes(by="g")


def test_nan_is_found_whatever_the_statistics_say(save, recall):
    assert recall(save("a.parquet", {"y": [1, 1], "s": [nan, 0.2]})) == [(1, 1, 0.0)]


def test_float32_passes_its_own_threshold(save, recall):
    path = save("a.parquet", {"y": [1], "s": pl.Series([0.7], dtype=pl.Float32)})
    assert recall(path, threshold=0.7) == [(1, 0, 1.0)]


@pytest.mark.parametrize("name", ["*", "^s.*$", 'a"b', "source_file", "filename"])
def test_odd_names_of_columns(save, tmp_path, recall, name):
    save("k=1/a.parquet", ONE | {name: ["x"]})
    assert recall(tmp_path, [name, "k"]) == [("x", 1, 1, 0, 1.0)]


def test_names_that_differ_by_case_are_never_mixed_up(save):
    path = save("a.parquet", {"S": [0.1]} | ONE)
    assert pcf.binary(path, truth="y", score="s").metrics("recall").collect()["recall"][0] == 1
    with pytest.raises(pcf.UsageError, match="only by case"):
        pcf.binary(path, truth="y", score="s", engine="duckdb").metrics().collect()


def spoil(path, column):
    chunk = pq.read_metadata(path).row_group(0).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_only_the_named_columns_are_read(save, recall):
    spoil(path := save("a.parquet", ONE | {"other": ["text"]}), 2)
    assert recall(path) == [(1, 0, 1.0)]


def test_a_corrupt_file_among_many_is_named(save, tmp_path, engine):
    save("a.parquet")
    spoil(save("b.parquet"), 1)
    with pytest.raises(pcf.SourceError, match=r"b\.parquet"):
        pcf.binary(tmp_path, truth="y", score="s", engine=engine).metrics().collect()


def test_a_truncated_file_among_many_is_named(save, tmp_path, engine):
    save("a.parquet")
    path = save("b.parquet")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(pcf.SourceError, match=r"b\.parquet' cannot be read as Parquet"):
        pcf.binary(tmp_path, truth="y", score="s", engine=engine)


def test_a_file_that_comes_later_is_read_only_by_sql_written_for_the_folder(save, tmp_path, engine):
    save("a.parquet")
    evaluation = pcf.binary(tmp_path, truth="y", score="s", engine=engine)
    sql = evaluation.sizes().sql(checks=False)
    save("b.parquet")
    assert evaluation.sizes().collect()["n"][0] == 1
    with duckdb.connect() as connection:
        assert connection.sql(sql).fetchall()[0][:2] == (2, 0)


def test_many_columns(save, recall):
    assert recall(save("a.parquet", {f"c{i}": [i] for i in range(500)} | ONE), "c7") == [
        (7, 1, 0, 1.0)
    ]


def test_links_are_followed_but_not_in_circles(save, tmp_path, recall):
    save("elsewhere/a.parquet")
    (folder := save("data/b.parquet").parent).joinpath("more").symlink_to(tmp_path / "elsewhere")
    (folder / "latest.parquet").symlink_to(folder / "b.parquet")
    (folder / "again").symlink_to(folder)
    assert recall(folder) == [(2, 0, 1.0)]


@pytest.mark.parametrize("source", [".", "./*/*.parquet"])
def test_many_files(save, tmp_path, monkeypatch, recall, source):
    monkeypatch.chdir(tmp_path)
    data = save("day=0/a.parquet").read_bytes()
    for day in range(1, 110):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}" / "a.parquet").write_bytes(data)
    assert recall(source, "day") == [(day, 1, 0, 1.0) for day in range(110)]


def test_mistakes(save, tmp_path):
    for nothing in (tmp_path, tmp_path / "a.parquet", tmp_path / "*.parquet", ""):
        with pytest.raises(pcf.SourceError, match="no data file"):
            pcf.binary(nothing, truth="y", score="s")
    with pytest.raises(pcf.UsageError, match="Did you mean 's'"):
        pcf.binary(save("a.parquet"), truth="y", score="S")
    (tmp_path / "b.csv").write_text("y,s\n1,0.5\n")
    with pytest.raises(pcf.SourceError, match="one format"):
        pcf.binary([save("a.parquet"), tmp_path / "b.csv"], truth="y", score="s")


def test_a_partition_of_times_in_a_window(save, tmp_path, recall):
    save("ts=2026-03-01%2000%3A30%3A00%2B01%3A00/a.parquet")
    assert recall(tmp_path, pcf.window("ts", "1mo")) == [(date(2026, 2, 1), 1, 0, 1.0)]


def test_a_threshold_is_taken_at_the_precision_of_each_file(save, tmp_path, recall):
    save("a.parquet", {"y": [1], "s": pl.Series([0.7], dtype=pl.Float32)})
    save("b.parquet", {"y": [1, 1], "s": [0.7, 0.69999999]})
    assert recall(tmp_path, threshold=0.7) == [(3, 0, 2 / 3)]


def test_times_in_several_units_and_zones(save, tmp_path, engine):
    moment = datetime(2026, 1, 2, tzinfo=UTC)
    for unit, zone in (("us", "UTC"), ("ns", "Asia/Tokyo"), ("ms", "UTC")):
        save(f"{unit}.parquet", ONE | {"t": pl.Series([moment]).cast(pl.Datetime(unit, zone))})
    sizes = pcf.binary(tmp_path, truth="y", score="s", engine=engine).sizes(by="t")
    assert sizes.collect()["t", "n"].rows() == [(moment, 3)]


@pytest.mark.parametrize("other", ["feb.csv", "b.parquet.tmp", "rows.jsonl.gz", "b.orc"])
def test_no_file_is_skipped_unseen(save, tmp_path, other):
    save("jan.parquet")
    (tmp_path / other).write_text("y,s\n1,0.5\n")
    with pytest.raises(pcf.SourceError, match=other):
        pcf.binary(tmp_path, truth="y", score="s")


def test_parts_with_no_ending_empty_parts_and_sidecars(save, tmp_path, recall):
    save("a.parquet")
    save("000001_0")
    (tmp_path / "empty.parquet").touch()
    for sidecar in ("README", "readme.txt", "a.parquet.sha256", "manifest.json", "job.log"):
        (tmp_path / sidecar).write_text("Notes")
    assert recall(tmp_path) == [(2, 0, 1.0)]


@pytest.mark.parametrize("source", ["p.parquet", "*.parquet", "."])
def test_a_relative_path_keeps_its_meaning(save, monkeypatch, engine, source):
    monkeypatch.chdir(save("first[1]/p.parquet").parent)
    evaluation = pcf.binary(source, truth="y", score="s", engine=engine)
    monkeypatch.chdir(save("second/p.parquet", {"y": [1], "s": [0.1]}).parent)
    assert evaluation.metrics("recall").collect().rows() == [(1, 0, 1.0)]


@pytest.mark.parametrize("source", ["", "**/*.parquet", "*/*"])
def test_saved_sql_reads_no_later_litter(save, tmp_path, source):
    save("day=1/a.parquet")
    sql = pcf.binary(tmp_path / source, truth="y", score="s").sizes().sql()
    for later in (
        "_temporary/0/a.parquet",
        "_tmp/a.parquet",
        "day=1/.b.parquet",
        "day=2/a.parquet",
    ):
        save(later)
    with duckdb.connect() as connection:
        assert connection.sql(sql).fetchall()[0][0] == 2

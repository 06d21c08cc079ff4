"""A file as people save it gives the clean file's result, or a message that names the cause."""

import bz2
import gzip
import json
import lzma
import os
import threading
import zipfile
from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import polconf as pcf
from polconf import window
from polconf.errors import Limit
from polconf.sources import contents

CLEAN = "y,s,g\n1,0.9,São Paulo\n0,0.25,NA\n1,0.125,NA\n0,,São Paulo\n0,0.75,São Paulo\n"
ROWS = pl.read_csv(CLEAN.encode())
EXPECTED = [("NA", 2, 0, 0.5, 0.0), ("São Paulo", 2, 1, 0.5, 1.0)]
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


def result(path, **options):
    evaluation = pcf.binary(path, truth="y", score="s", **options)
    return evaluation.metrics(["accuracy", "roc_auc"], by="g").collect().rows()


def keys(path, by="g", **options):
    return pcf.binary(path, truth="y", pred="y", **options).sizes(by=by).collect()["g"].to_list()


def with_key(*values, separator=","):
    return f"y{separator}g\n" + "".join(f'1{separator}"{value}"\n' for value in values)


def labelled(one, zero):
    return CLEAN.replace("\n1,", f"\n{one},").replace("\n0,", f"\n{zero},")


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CONTINENTAL,
    "quoted decimal commas": "\n".join(
        '"' + r.replace(";", '","') + '"' for r in CONTINENTAL.splitlines()
    ),
    "separator line": "sep=;\n" + CONTINENTAL,
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CONTINENTAL.replace("\n", "\r\n").encode("cp1252"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "title": "Model report\n\n" + CLEAN,
    "padded title": "Model report,,\nRun,7,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "NaN": CLEAN.replace(",,", ",NaN,"),
    "#N/A": CLEAN.replace(",,", ",#N/A,"),
    "TRUE": labelled("TRUE", "False"),
    "floats for labels": labelled("1.0", "0.0"),
    "header": CLEAN.replace("y,s,g", " Y ,S\u00a0, G"),
    "padded numbers": labelled(" 1", "0 ").replace(",0.", ", 0."),
    "padded text": CLEAN.replace(",", ", ").replace("São Paulo", "São\u00a0Paulo ", 1),
    "percentages": CLEAN.replace("0.9", "90%").replace("0.25", "25 %"),
    "exponents": CLEAN.replace("0.125", "1.25E-01"),
    "index column": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_as_people_save_it(save, variant):
    assert result(save(VARIANTS[variant])) == EXPECTED


def workbook(path, rows, sheet="Data", first_row=0):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        if sheet != "Data":
            book.add_worksheet("Notes").write_row(0, 0, ["Read", "me"])
        page = book.add_worksheet(sheet)
        for index, row in enumerate(rows):
            page.write_row(first_row + index, 0, row)
    return path


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", CLEAN)


def packed(pack, content=CLEAN):
    return lambda path: path.write_bytes(
        pack(content.encode() if isinstance(content, str) else content)
    )


WRITERS = {
    "rows.csv": ROWS.write_csv,
    "r[1] o'x.CSV": ROWS.write_csv,
    "rows.txt": ROWS.write_csv,
    "rows.csv.gz": packed(gzip.compress),
    "rows.csv.bz2": packed(bz2.compress),
    "rows.csv.xz": packed(lzma.compress),
    "rows.csv.zst": packed(lambda data: pa.compress(data, "zstd", asbytes=True)),
    "rows.zip": zipped,
    "rows.jsonl": ROWS.write_ndjson,
    "rows.json": ROWS.write_json,
    "rows.jsonl.gz": packed(gzip.compress, ROWS.write_ndjson()),
    "rows.arrow": lambda path: ROWS.write_ipc(path, compression="zstd"),
    "rows.arrows": ROWS.write_ipc_stream,
    "rows.arrow.gz": packed(gzip.compress, ROWS.write_ipc(None).getvalue()),
    "rows.parquet": ROWS.write_parquet,
    "part-0000": ROWS.write_parquet,
    "rows.xlsx": lambda path: workbook(
        path, [["Title"], [], ROWS.columns, *ROWS.rows()], first_row=1
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, engine, name):
    WRITERS[name](path := tmp_path / name)
    before = path.read_bytes()
    assert result(path, engine=engine) == EXPECTED
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0, 0.83])
def test_a_file_that_is_cut_short_is_named(tmp_path, name, kept):
    WRITERS[name](path := tmp_path / name)
    data = path.read_bytes()
    plain = data.startswith(b"y,s,g")
    path.write_bytes(data[: data.rindex(b",") if plain and kept else int(len(data) * kept)])
    with pytest.raises(pcf.SourceError) as caught:
        result(path)
    assert name in str(caught.value)


@pytest.mark.parametrize("rows", [3, 30_000])
@pytest.mark.parametrize(("line", "fields"), [("1,0.5", 2), ("1,0.5,a,b", 4)])
@pytest.mark.parametrize("after", [0, 2])
def test_an_uneven_line_is_named(save, rows, line, fields, after):
    path = save("y,s,g\n" + "1,0.5,a\n" * rows + f"{line}\n" + "0,0.5,a\n" * after)
    with pytest.raises(
        pcf.SourceError, match=rf"Line {rows + 2} of .*rows.csv' has {fields} field"
    ):
        result(path)


def test_types_that_change_late(save, engine):
    path = save("y,s,g\n" + "0,0,1\n" * 30_000 + '1,0.7,"a,""b"""\n')
    assert result(path, engine=engine) == [("1", 30_000, 0, 1.0, None), ('a,"b"', 1, 0, 1.0, None)]
    lines = [{"y": 0, "s": 0, "g": 1}] * 30_000 + [{"y": 1, "s": 0.7, "g": "a"}, {"g": "a"}]
    path = save("\n".join(map(json.dumps, lines)), "rows.jsonl")
    assert result(path, engine=engine) == [("1", 30_000, 0, 1.0, None), ("a", 1, 1, 1.0, None)]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01", "1"], ["01", "1"]),
        (["10", "9", "NA"], [9, 10, None]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1.5", "10"], [1.5, 10.0]),
        (["NA"], ["NA"]),
        (["NA", "EU", ""], ["EU", "NA", None]),
        (["T", "F"], ["F", "T"]),
        (["no", "yes"], ["no", "yes"]),
        (["1e3", "1000"], ["1000", "1e3"]),
        (["1,234", "5"], ["1,234", "5"]),
        (["12345678901234567890", "12345678901234567891"],) * 2,
        (["1.2.10", "1.3.11"],) * 2,
        (["#1", "'a", "b'"],) * 2,
        ([""], [None]),
    ],
)
def test_segments_keep_what_tells_them_apart(save, values, expected):
    assert keys(save(with_key(*values))) == expected


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y/%m/%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%d-%b-%Y",
        "%B %d, %Y",
    ],
)
def test_spellings_of_dates(save, spelling):
    days = [date(2026, 1, 2), date(2026, 1, 23)]
    assert keys(save(with_key(*(day.strftime(spelling) for day in days)))) == days


@pytest.mark.parametrize(
    ("values", "zone"),
    [
        (["2026-01-23T13:30:00", "2026-01-24"], None),
        (["1/23/2026 1:30 PM", "1/24/2026 12:00 AM"], None),
        (["2026-01-23 14:30:00+01:00", "2026-01-24T00:00:00.000Z"], UTC),
    ],
)
def test_spellings_of_times(save, values, zone):
    times = [datetime(2026, 1, 23, 13, 30, tzinfo=zone), datetime(2026, 1, 24, tzinfo=zone)]
    assert keys(save(with_key(*values))) == times


@pytest.mark.parametrize(
    ("value", "spelling"),
    [("01/02/2026", "%d/%m/%Y"), ("1.2.26", "%d.%m.%y"), ("20260201", "%Y%m%d")],
)
def test_an_ambiguous_date_asks_for_its_format(save, value, spelling):
    path = save(with_key(value))
    with pytest.raises(pcf.UsageError, match="date_format="):
        keys(path, window("g", "1d"))
    assert keys(path, window("g", "1d"), date_format=spelling) == [date(2026, 2, 1)]


@pytest.mark.parametrize(
    ("weights", "separator", "total"),
    [
        (["1,234.5", "2"], ",", 1236.5),
        (["1.234,5", "2"], ";", 1236.5),
        (["1 234", "1,5"], ";", 1235.5),
        (["1.234"], ",", 1.234),
        (["1,234"], ";", 1.234),
        (["1,234"], ",", None),
        (["1.234"], ";", None),
    ],
)
def test_thousands(save, weights, separator, total):
    path = save(with_key(*weights, separator=separator))

    def tp(**options):
        return (
            pcf.binary(path, truth="y", pred="y", weight="g", **options)
            .metrics("tp")
            .collect()["tp"][0]
        )

    if total is not None:
        assert tp() == total
        return
    with pytest.raises(pcf.DataError, match="decimal="):
        tp()
    assert {tp(decimal="."), tp(decimal=",")} == {1.234, 1234}


def test_text_among_the_scores_is_shown(save):
    path = save(CLEAN.replace(",,", ",pending,"))
    with pytest.raises(pcf.DataError, match=r"'s' of .* holds 'pending'.*null_values="):
        result(path)
    assert result(path, null_values="pending") == EXPECTED


def test_an_audit_lists_what_would_stop_the_metrics(save, engine):
    path = save(CLEAN.replace("\n0,,", "\nmaybe,pending,"))
    evaluation = pcf.binary(path, truth="y", score="s", engine=engine)
    found = evaluation.audit().collect().select("finding", "count", "examples")
    assert found.rows() == [("unknown_label", 1, "'maybe'"), ("nan_score", 1, "")]
    assert evaluation.check(["nan_score == 0", "roc_auc > 0.5"]).status == "fail"
    with pytest.raises(pcf.DataError, match="pending"):
        evaluation.metrics().collect()


def test_na_among_text_labels_is_ambiguous(save):
    path = save("y,p,g\ncat,cat,NA\nNA,cat,NA\n")

    def sizes(**options):
        return (
            pcf.multiclass(path, truth="y", pred="p", **options).sizes(by="g").collect().row(0)[:3]
        )

    with pytest.raises(pcf.DataError, match="a class or a missing label"):
        sizes()
    assert sizes(null_values={"y": "NA"}) == ("NA", 1, 1)
    assert sizes(null_values="") == ("NA", 2, 0)


def test_labels_that_differ_by_case_or_spaces_are_not_scored_apart(save, engine):
    spaced = pcf.multiclass(save("y,p\ncat,cat \n"), truth="y", pred="p", engine=engine)
    assert spaced.metrics("accuracy").collect()["accuracy"][0] == 1
    path = save("y,p\ncat,Cat\ndog,dog\n")
    with pytest.raises(pcf.DataError, match="case or spaces"):
        pcf.multiclass(path, truth="y", pred="p", engine=engine).metrics().collect()


@pytest.mark.parametrize("columns", ["y,p", "p,y"])
@pytest.mark.parametrize("odd", ["other", "02"])
def test_a_class_that_is_no_number_in_only_one_column(save, engine, columns, odd):
    path = save(f"{columns}\n1,1\n{odd},2\n")
    evaluation = pcf.multiclass(path, truth="y", pred="p", engine=engine)
    assert evaluation.metrics("accuracy").collect()["accuracy"][0] == 0.5


@pytest.mark.parametrize(("labels", "sizes"), [("1,1\nA7,0\n02,0\n", (1, 1)), ("", (0, 2))])
def test_late_labels_whose_ids_are_typed_otherwise(save, engine, labels, sizes):
    late = {"truth_from": save(f"i,y\n{labels}", "labels.csv"), "id": "i", "engine": engine}
    evaluation = pcf.binary(save("i,s\n1,0.5\n2,0.4\n"), truth="y", score="s", **late)
    assert evaluation.sizes().collect().row(0)[:2] == sizes


def test_another_encoding_is_asked_for(save):
    path = save(with_key("Москва", "Казань").encode("cp1251"))
    with pytest.raises(pcf.SourceError, match="encoding="):
        keys(path)
    assert keys(path, encoding="cp1251") == ["Казань", "Москва"]
    with pytest.raises(pcf.UsageError, match="not in encoding='ascii'"):
        keys(path, encoding="ascii")


@pytest.mark.parametrize(
    "text", ["€5\u2013€10", "★☆♥→←≥§¶•", "😀😀", "東京", "Москва", "\x1b[31m", "ÀÉÎÕÜ÷"]
)
def test_utf8_is_never_taken_for_something_else(save, text):
    assert keys(save(with_key(*[text] * 40))) == [text]


def test_options_for_the_layout(save):
    path = save("y:s:g\nan old header\n" + CLEAN.replace(",", ":"))
    assert result(path, separator=":", skip_rows=2) == EXPECTED


def test_several_files_and_partitions(save, tmp_path, engine):
    save("y,s\n1,1\n", "day=01/a.csv")
    save("S;Y\n0,4;1\n", "day=1/b.csv")
    save("Notes", "README.txt")
    evaluation = pcf.binary(tmp_path, truth="y", score="s", engine=engine)
    assert evaluation.metrics("recall", by="day").collect().rows() == [
        ("01", 1, 0, 1),
        ("1", 1, 0, 0),
    ]
    save("y,score\n1,1\n", "day=2/c.csv")
    with pytest.raises(pcf.UsageError, match=r"c\.csv.*no column 's'"):
        pcf.binary(tmp_path, truth="y", score="s")


def test_a_header_alone_is_an_empty_table(save, engine):
    assert result(save("y,s,g\n"), engine=engine) == []
    evaluation = pcf.binary(save("y,s,g\n"), truth="y", score="s", engine=engine)
    assert evaluation.check("recall > 0", by=window("g", "1d")).status == "insufficient"


def test_a_doubled_column_is_read_only_if_its_values_are_equal(save, engine):
    assert result(save("y,s,s,g\n1,0.9,0.9,a\n"), engine=engine) == [("a", 1, 0, 1.0, None)]
    with pytest.raises(pcf.UsageError, match="several columns called 's'"):
        result(save("y,s,s,g\n1,0.1,0.9,a\n"), engine=engine)


def test_lists_in_json(save, engine):
    path = save('{"y": ["a", "b"], "p": ["a"]}\n{"y": [], "p": []}\n', "rows.jsonl")
    evaluation = pcf.multilabel(path, truth="y", pred="p", engine=engine)
    assert evaluation.metrics("subset_accuracy").collect().row(0) == (2, 0, 0.5)


def test_workbooks_keep_precision_dates_and_text(tmp_path):
    rows = [
        ["y", "s", "g", "v"],
        [True, 2e-12, date(2026, 1, 2), "1.10"],
        [False, 1e-12, date(2026, 1, 2), "1.1"],
    ]
    path = workbook(tmp_path / "rows.xlsx", [*rows, [], [True, "NA", None, "01"]], "March")
    with pytest.raises(pcf.UsageError, match="'March' with sheet="):
        result(path)
    assert result(path, sheet="March") == [
        (date(2026, 1, 2), 2, 0, 0.5, 1.0),
        (None, 0, 1, None, None),
    ]
    sizes = pcf.binary(path, truth="y", score="s", sheet="March").sizes(by="v").collect()
    assert sizes["v"].to_list() == ["01", "1.1", "1.10"]


def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_text, args=(CLEAN,), daemon=True)
    writer.start()
    assert result(path) == EXPECTED
    writer.join()


def test_only_what_is_read_into_memory_has_a_limit(save, monkeypatch):
    monkeypatch.setattr(contents, "UNPACKED_BYTES", Limit(50, "bytes", ""))
    assert result(save(gzip.compress(CLEAN.encode()), "rows.csv.gz")) == EXPECTED
    with pytest.raises(pcf.SourceError, match="over 50 bytes"):
        result(save(gzip.compress(ROWS.write_ipc(None).getvalue()), "rows.arrow.gz"))

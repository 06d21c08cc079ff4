"""Which rows of a text file are data, and which of its values are one label."""

import gzip
import json
import os
import tempfile

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import polconf as pcf

MANY = 250_000


def lines(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.fixture
def accuracy(save, engine):
    """n, n_missing and accuracy."""

    def accuracy(text, name="rows.csv", **options):
        path = save(lines(text) if isinstance(text, str) else text, name)
        evaluation = pcf.multiclass(path, **{"truth": "y", "pred": "p"} | options, engine=engine)
        return evaluation.metrics("accuracy").collect().row(0)

    return accuracy


@pytest.mark.parametrize("again", ["y,p", '"y","p"', "Y, P", "\ufeffy,p", "y,p\r", ",", " , "])
def test_a_header_that_comes_again_is_no_class(accuracy, again):
    assert accuracy(f"y,p / 0,0 / 1,1 / {again} / 2,2") == (3, 0, 1)


def test_a_header_that_comes_again_far_down(accuracy):
    assert accuracy("Report, / y,p / " + "0,0 / " * MANY * 2 + "Report, / y,p / 2,2")[1:] == (0, 1)


def test_a_header_in_another_order_is_refused(accuracy):
    with pytest.raises(pcf.SourceError, match="another order"):
        accuracy("y,p / 0,0 / 1,1 / p,y / 2,1")


def test_a_class_may_be_named_like_its_column(accuracy):
    assert accuracy("y,p / y,y / n,y") == (2, 0, 0.5)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y,p / 1,1.0 / 2,2.0 / 3,3.0 / 1,refused", (4, 0, 0.75)),
        ("y,p / 1.0,1 / 2.00,2 / +3,3e0 / other,1", (4, 0, 0.75)),
        ("y,p / 1.5,1.50 / 2.5,refused", (2, 0, 0.5)),
        ("y;p / 1;1,0 / 2;refused", (2, 0, 0.5)),
        ("y,p / 1.000000000000000000e+00,1 / -1,+1", (2, 0, 0.5)),
        ("y,p / 1.1,1.10 / 1.10,1.10 / x,x / x,x", (4, 0, 0.75)),
        ("y,p / True,True / False,unsure", (2, 0, 0.5)),
        ("y,p / TRUE,true / FALSE,unsure", (2, 0, 0.5)),
        ("y,p / True,1 / False,unsure", (2, 0, 0.5)),
        ("y,p / 1,1 / NA,2 / 2,refused", (2, 1, 0.5)),
        ('y,p / a, "a" / b, "c"', (2, 0, 0.5)),
        ('y,p,note / 1,1,5" disk / 2,1,none / 1,1,3" disk / 2,1,x', (4, 0, 0.5)),
        ('y,p / "a \\"b\\", c","a \\"b\\", c" / d,e', (2, 0, 0.5)),
        ('"y" "p" / 1 1 / 0 2', (2, 0, 0.5)),
    ],
)
def test_labels_are_typed_together(accuracy, text, expected):
    assert accuracy(text) == expected


def test_a_word_far_down(accuracy):
    assert accuracy("y,p / " + "1,1.0 / 0,0.0 / " * MANY + "1,refused")[0] == 2 * MANY + 1


def test_a_third_label_far_down_stops_a_binary_task_but_not_its_audit(save, engine):
    path = save(lines("y,s / " + "1,0.9 / 0,0.1 / " * MANY + "maybe,0.5"))
    evaluation = pcf.binary(path, truth="y", score="s", engine=engine)
    with pytest.raises(pcf.DataError, match="'maybe'"):
        evaluation.metrics("recall").collect()
    assert "unknown_label" in evaluation.audit().collect()["finding"]


@pytest.mark.parametrize("mark", [".", ".a", "?", "-", "--", "#NULL!", "#DIV/0!", "\\N", "n.a."])
def test_other_marks_for_missing(accuracy, mark):
    assert accuracy(f"y,p / 1,1 / 2,2 / 3,3 / {mark},1") == (3, 1, 1)


def test_a_mark_is_a_class_among_words_and_doubtful_beside_numbers(accuracy):
    assert accuracy("y,p / NOUN,NOUN / .,.") == (2, 0, 1)
    with pytest.raises(pcf.DataError, match="a class or a missing label"):
        accuracy("y,p / 1,1 / other,1 / .,1")


def test_late_labels_and_ids_are_typed_together(save, accuracy):
    labels = save(lines("i,y / 1.0,1.0 / 1e+05,2.0 / A7,3.0"), "labels.csv")
    assert accuracy("i,p / 1,1 / 100000,refused", truth_from=labels, id="i") == (2, 0, 0.5)
    frame = pl.DataFrame({"i": ["1", "2"], "y": ["1", "other"]})
    assert accuracy("i,p / 1,1 / 2,2", truth_from=frame, id="i") == (2, 0, 0.5)


@pytest.mark.parametrize("text", ["1,0 / 0,0 / 1,1", "a,b / b,b / a,a"])
def test_no_header(accuracy, text):
    first = dict(zip(("truth", "pred"), text[:3].split(","), strict=True))
    for names in ({}, first):
        with pytest.raises(pcf.PolconfError, match="header=False"):
            accuracy(text, **names)
    assert accuracy(text, truth="column_1", pred="column_2", header=False) == (3, 0, 2 / 3)
    assert accuracy(text, **first, header=True) == (2, 0, 1)


@pytest.mark.parametrize("text", ["0,1 / y,p / 1,1", "a,b / y,p / b,b", "0, / 1,1 / y,p / 1,1"])
def test_data_above_a_header_is_no_title(accuracy, text):
    with pytest.raises(pcf.SourceError, match="is no title"):
        accuracy(text)


def test_row_names_are_named_as_the_cause(accuracy):
    with pytest.raises(pcf.SourceError, match="row names"):
        accuracy('"y" "p" / "1" 1 1 / "2" 0 0')


def test_a_short_line_is_found_though_a_long_one_makes_up_for_it(accuracy):
    with pytest.raises(pcf.SourceError, match="Line 3 "):
        accuracy("y,p,g / 1,1,a / 1,1 / 1,1,a,b / 1,1,a")


@pytest.mark.parametrize("empty", [b"", b"\n", gzip.compress(b""), b"y,p\n"])
def test_an_empty_part_is_skipped(save, tmp_path, engine, empty):
    save(empty, "part-00000.csv")
    save(empty, "part-00002.csv")
    save("y,p\n1,1\n", "part-00001.csv")
    evaluation = pcf.multiclass(tmp_path, truth="y", pred="p", engine=engine)
    assert evaluation.metrics("accuracy").collect().row(0) == (1, 0, 1)


@pytest.mark.parametrize("name", ["batch.jsonl.out", "part-0", "rows.txt"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_first_bytes_show_the_format(accuracy, name, pack):
    assert accuracy(pack(b'{"y": 1, "p": 1}\n{"y": 2, "p": NaN}\n'), name) == (1, 1, 1)


@pytest.mark.parametrize(
    ("start", "kind"),
    [(b"<stata_dta>", "Stata"), (b"$FL2@(#)", "SPSS"), (b"\0" * 12 + b"\xc2\xea\x81\x60", "SAS")],
)
def test_files_of_statistics_packages_are_called_by_name(accuracy, start, kind):
    with pytest.raises(pcf.SourceError, match=f"format of {kind}"):
        accuracy(start + bytes(range(256)), "export")


@pytest.mark.parametrize("other", ['{"label": "b"}', '"b"'])
def test_a_nested_value_is_no_label(accuracy, other):
    with pytest.raises(pcf.PolconfError, match=r"'p'.* holds objects"):
        accuracy(f'{{"y": "a", "p": {{"label": "a"}}}} / {{"y": "b", "p": {other}}}', "rows.jsonl")


@pytest.mark.parametrize("task", [pcf.multiclass, pcf.multilabel])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "values", "table", "list"])
def test_json_that_is_no_list_of_rows_is_refused(save, task, orient):
    columns = {"y": [1, 2], "p": [2, 1]}
    text = json.dumps(columns) if orient == "list" else pd.DataFrame(columns).to_json(orient=orient)
    with pytest.raises(pcf.SourceError, match="not a list of rows"):
        task(save(text, "rows.json"), truth="y", pred="p")


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_a_file_that_is_replaced_is_refused(tmp_path, engine, name):
    rows = pl.DataFrame({"y": [1, 0], "p": [1, 1], "g": ["a", "b"]})
    write = pl.DataFrame.write_csv if name.endswith("csv") else pl.DataFrame.write_ndjson
    write(rows, path := tmp_path / name)
    evaluation = pcf.binary(path, truth="y", pred="p", engine=engine)
    assert evaluation.metrics("accuracy").collect()["accuracy"][0] == 0.5
    write(rows.reverse(), tmp_path / "new")
    (tmp_path / "new").replace(path)
    with pytest.raises(pcf.SourceError, match="has changed"):
        evaluation.metrics("accuracy", by="g").collect()


def test_no_call_changes_the_next(save, engine):
    path = save(lines("y,p,q / 1,1,1.0 / 0,0,unsure / 1,0,1"))
    evaluation = pcf.binary(path, truth="y", pred="p", engine=engine)
    before = evaluation.confusion(by="q").collect()
    with pytest.raises(pcf.PolconfError):
        evaluation.compare(pred="q").collect()
    assert evaluation.confusion(by="q").collect().equals(before)
    assert before["q"].unique().sort().to_list() == ["1", "1.0", "unsure"]


def test_a_byte_that_is_not_ascii_far_down(accuracy):
    text = "y,p\n" + "aaaa,aaaa\n" * MANY + "São Paulo,São Paulo\n"
    assert accuracy(text.encode("cp1252"), labels=["aaaa", "São Paulo"]) == (MANY + 1, 0, 1)


def test_merged_cells_hold_their_value(tmp_path, engine):
    with xlsxwriter.Workbook(path := tmp_path / "rows.xlsx") as book:
        book.add_worksheet("Notes")
        page = book.add_worksheet("Data")
        page.write_row(1, 1, ["g", "y"])
        page.merge_range(2, 1, 3, 1, "a")
        page.write_column(2, 2, [1, 0, 1])
    evaluation = pcf.binary(path, truth="y", pred="y", sheet="Data", engine=engine)
    assert evaluation.sizes(by="g").collect()["g", "n"].rows() == [("a", 2), (None, 1)]


def test_no_plain_copy_outlives_a_query(save, tmp_path, monkeypatch, engine):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    path = save(gzip.compress(b"y,p\n1,1\n0,1\n"), "rows.csv.gz")
    evaluation = pcf.binary(path, truth="y", pred="p", engine=engine)
    assert evaluation.sizes().collect()["n"][0] == 2
    assert not list(scratch.iterdir())
    opened = os.scandir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ()  # noqa: PTH112
    assert not [entry for entry in opened if str(scratch) in os.path.realpath(entry)]


def test_a_copy_that_cannot_be_written_is_not_blamed_on_the_file(accuracy, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(pcf.SourceError, match=r"^A temporary copy .* TMPDIR"):
        accuracy(gzip.compress(b"y,p\n1,1\n"), "rows.csv.gz")


def test_letters_are_the_same_composed_or_not(save, accuracy, engine):
    composed, apart = "Z\u00fcrich", "Zu\u0308rich"
    assert accuracy(f"y,p / {composed},{apart} / a,b") == (2, 0, 0.5)
    evaluation = pcf.binary(
        save(lines(f"y,g / 1,{composed} / 0,{apart}")), truth="y", pred="y", engine=engine
    )
    assert evaluation.sizes(by="g").collect()["g", "n"].rows() == [(composed, 2)]
    labels = pl.DataFrame({"i": [apart], "y": [apart]})
    assert accuracy(f"i,p / {apart},{apart}", truth_from=labels, id="i") == (1, 0, 1)

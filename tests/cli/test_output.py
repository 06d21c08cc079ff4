import csv
import io
import json
from datetime import date, timedelta
from math import inf

import polars as pl
import pytest
from rich.cells import cell_len

from polconf.cli.terminal import MOST_ROWS_SHOWN, render


def widest(text):
    return max(map(cell_len, text.splitlines()))


def segmented(saved, segments, name="g"):
    ones = [1] * len(segments)
    return [*saved({"y": ones, "p": ones, name: segments}), f"--by={name}", "--metrics", "recall"]


def test_a_table(polconf, saved):
    data = saved({"y": [1, 1, 1, None, 0], "p": [1, 0, 0, 1, 0], "g": [*"aaaa", None]})
    assert polconf.text("metrics", *data, "--by", "g", "--metrics", "recall") == (
        "g    n n_missing recall\n"
        "a    3         1  0.333\n"
        "null 1         0   null\n"
        "\n4 rows used, 1 left out: 1 with no label.\n"
    )


@pytest.mark.parametrize(
    "line",
    [
        "metrics --by sex,race",
        "metrics --by sex,race,education --totals",
        "metrics --metrics all --by race",
        "per-class --by race",
        "gains --by race",
        "curve",
    ],
)
def test_tables_fit_80_columns(polconf, scored, line):
    assert widest(polconf.text(*line.split(), *scored)) <= 80


def test_the_list_fits_80_columns(polconf):
    assert widest(polconf.text("list")) <= 80


@pytest.mark.parametrize("letter", ["x", "界"])
@pytest.mark.parametrize("keys", [1, 2, 3, 6])
def test_long_keys_wrap_and_nothing_is_cut(keys, letter):
    frame = pl.DataFrame({f"k{i}": [letter * 90] for i in range(keys)} | {"n": [123_456_789]})
    text = render(frame, keys, 80)
    assert widest(text) <= 80
    assert text.count(letter) == 90 * keys
    assert "123,456,789" in text


def test_a_wide_table_repeats_its_keys_and_keeps_every_value():
    frame = pl.DataFrame({"g": ["key"]} | {f"metric_{i}": [i + 100] for i in range(30)})
    blocks = [block.splitlines()[1].split() for block in render(frame, 1, 80).split("\n\n")]
    assert {block[0] for block in blocks} == {"key"}
    assert [int(cell) for block in blocks for cell in block[1:]] == [*range(100, 130)]


def test_a_value_stays_beside_its_interval(polconf, scored):
    text = polconf.text("metrics", *scored, "--metrics", "accuracy,precision,recall", "--ci", "0.9")
    assert "\n\nprecision precision_low precision_high " in text


def test_a_small_value_does_not_show_as_zero():
    assert render(pl.DataFrame({"fpr": [0.00002, 0.0]}), 0, 80).split()[1:] == ["2.0e-05", "0.000"]


def test_keys_that_would_look_alike_are_quoted():
    lines = render(pl.DataFrame({"g": ["a", "a ", "", "null", None]}), 1, 80).splitlines()
    assert lines[1:] == ["a", "'a '", "''", "'null'", "null"]


@pytest.mark.parametrize("line", ["metrics", "metrics --by g --totals", "matrix --by g", "gains"])
def test_rows_left_out_are_counted_once(polconf, saved, line):
    data = saved({"y": [1, 0, None, 1], "p": [0.9, 0.1, 0.5, None], "g": [*"abab"]}, "--score")
    assert "\n2 rows used, 2 left out" in polconf.text(*line.split(), *data)


def test_a_long_table_says_how_many_rows_it_hides(polconf, saved, tmp_path):
    arguments = segmented(saved, range(MOST_ROWS_SHOWN + 7))
    assert "\n7 more rows" in polconf.text("metrics", *arguments)
    polconf.text("metrics", *arguments, "--output", path := tmp_path / "all.txt")
    assert f"\n{MOST_ROWS_SHOWN + 6} " in path.read_text()


def test_no_rows(polconf, saved):
    arguments = segmented(saved, pl.Series([], dtype=pl.String))
    assert "no rows.\n\n0 rows used" in polconf.text("metrics", *arguments)
    assert polconf.rows("metrics", *arguments) == []
    assert polconf.text("metrics", *arguments, "--format", "csv") == "g,n,n_missing,recall\n"


def test_json_keeps_every_digit_and_tells_infinity_from_null(polconf, saved):
    data = saved({"y": [1, 0, 1], "p": [inf, 0.1 + 0.2, -inf]}, "--score")
    thresholds = [row["threshold"] for row in polconf.rows("curve", *data)]
    assert thresholds == [None, "inf", 0.1 + 0.2, "-inf"]


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        (date(2024, 2, 29), "2024-02-29"),
        (timedelta(days=2), "P2D"),
        (b"\xff", "ff"),
        ("é界", "é界"),
    ],
)
def test_keys_of_other_types(polconf, saved, key, shown):
    arguments = segmented(saved, [key])
    assert polconf.rows("metrics", *arguments)[0]["g"] == shown
    assert f"\n{shown}," in polconf.text("metrics", *arguments, "--format", "csv")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\uff1d1"])
def test_csv_holds_no_formula(polconf, saved, text):
    found = polconf.text("metrics", *segmented(saved, [text], text), "--format", "csv")
    assert [row[0] for row in csv.reader(io.StringIO(found))] == [f"'{text}"] * 2


def test_csv_leaves_numbers_and_plain_text_alone(polconf, saved):
    texts = ["-1.5", 'a,"b"', "c\nd", "e=f"]
    found = polconf.text("metrics", *segmented(saved, texts), "--format", "csv")
    assert [row["g"] for row in csv.DictReader(io.StringIO(found))] == texts


@pytest.mark.parametrize("form", ["table", "json", "csv"])
def test_no_escape_code_or_markup_is_obeyed(polconf, saved, form):
    text = "\x1b[2J\x9b1m\x07[bold]x[/]:smile:"
    found = polconf.text("metrics", *segmented(saved, [text], text), "--format", form)
    assert found.replace("\n", "").isprintable()
    assert found.count("[bold]x[/]:smile:") == 2
    if form == "json":
        assert json.loads(found)[0][text] == text


@pytest.mark.parametrize(
    ("name", "read"),
    [("a.CSV", pl.read_csv), ("a.json", pl.read_json), ("a.parquet", pl.read_parquet)],
)
def test_the_ending_of_output_gives_the_format(polconf, scored, tmp_path, name, read):
    assert polconf.text("matrix", *scored, "--output", tmp_path / name) == ""
    assert read(tmp_path / name).to_dicts() == polconf.rows("matrix", *scored)


def test_format_overrides_the_ending(polconf, tmp_path):
    polconf.text("list", "--format", "json", "--output", path := tmp_path / "metrics.dat")
    assert json.loads(path.read_text()) == polconf.rows("list")


@pytest.mark.parametrize("command", ["metrics", "sql"])
def test_an_input_is_never_overwritten(polconf, saved, command):
    path, *options = saved({"y": [1], "p": [1]})
    before = path.read_bytes()
    assert "is an input" in polconf.mistake(command, path.parent, *options, "--output", path)
    assert path.read_bytes() == before


def test_a_mistake_leaves_the_old_output(polconf, scored, tmp_path):
    (path := tmp_path / "old.csv").write_text("old")
    polconf.mistake("metrics", *scored, "--positive", "7", "--output", path)
    assert path.read_text() == "old"
    assert "could not be written" in polconf.mistake("list", "--output", tmp_path / "no" / "a.csv")

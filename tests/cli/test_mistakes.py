"""A mistake gets one line, in the command line's own terms, and exit code 2."""

import polars as pl
import pytest

from polconf.cli import output, running


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("metrics --score scor", "no column 'scor'. Did you mean 'score'"),
        ("metrics --score score --by rase", "Did you mean 'race'?"),
        ("metrics --score score --metrics recal", "Did you mean 'recall'?"),
        ("metrics --score score --format jsno", "Did you mean 'json'?"),
        ("metrics --score score --engine duck", "Did you mean 'duckdb'?"),
        ("metric --score score", "Did you mean 'metrics'"),
        ("metrics --score score --treshold 1", "--threshold"),
        ("metrics --score score --threshold half", "--threshold"),
        ("metrics --score score --threshold nan", "must be a number"),
        ("metrics", "Give --pred, --score or both."),
        ("metrics --pred score", "give them as --score."),
        ("metrics --score age", "Give --threshold."),
        ("metrics --score age --higher-is negative", "--higher-is 'negative' has no default"),
        ("metrics --pred income --threshold 0.5", "--pred and --threshold"),
        ("metrics --pred age", "use --multiclass"),
        ("metrics --score sex", "Give a column of numbers"),
        ("metrics --score score --average micro", "--multiclass"),
        ("metrics --pred age --multiclass --positive 1", "--positive"),
        ("metrics --pred age --multiclass --higher-is negative", "--higher-is"),
        ("metrics --scores score", "lists of numbers"),
        ("metrics --scores score,age", "LABEL=COLUMN"),
        ("metrics --score score --format parquet", "--output"),
        ("metrics --score score --output result.docx", "no 'docx' files"),
        ("metrics --score score --memory-limit lots", "'1GB'"),
        ("curve --pred income", "Give --score."),
        ("curve --score score --kind rco", "'roc'"),
        ("gains --pred age --multiclass", "two classes"),
        ("per-class --score score --metrics brier", "Ask `polconf metrics` for it."),
        ("gains --score score --bins 0", "whole number"),
        ("at-thresholds --score score --thresholds low", "numbers with commas"),
        ("best-threshold --score score", "--maximize, --minimize, or --fp-cost with --fn-cost."),
        ("best-threshold --score score --maximize f1 --subject-to fpr", "not a rule"),
    ],
)
def test_mistakes(polconf, adult, line, expected):
    assert expected in polconf.mistake(*line.split(), adult, "--truth", "income")


def test_missing_arguments(polconf, adult):
    assert "--truth" in polconf.mistake("metrics", adult, "--score", "score")
    assert "FILE" in polconf.mistake("metrics", "--truth", "y")
    assert "'gone.parquet'" in polconf.mistake("metrics", "gone.parquet", "--truth", "y")


@pytest.mark.parametrize("name", ["score=", "it's score= here", "use multiclass"])
def test_users_text_is_not_reworded(polconf, scored, name):
    assert repr(name) in polconf.mistake("metrics", *scored, "--by", name)


def test_a_message_holds_no_control_characters(polconf, scored):
    assert polconf.mistake("metrics", *scored, "--by", "\x1b[2J\nx").isprintable()
    assert polconf.mistake("metrics", *scored, "--\x1b[2J\nx").isprintable()


@pytest.mark.parametrize("damage", [lambda whole: b"", lambda whole: whole[: len(whole) // 2]])
def test_a_damaged_file(polconf, adult, tmp_path, engine, damage):
    (path := tmp_path / "cut.parquet").write_bytes(damage(adult.read_bytes()))
    arguments = ["--truth", "income", "--score", "score", "--engine", engine]
    assert "cut.parquet" in polconf.mistake("metrics", path, *arguments)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (pl.exceptions.PanicException("bad state\nat src/lib.rs"), "PanicException: bad state ("),
        (MemoryError(), "not enough memory"),
        (PermissionError(13, "Permission denied", "x"), "Permission denied: 'x'."),
    ],
)
def test_other_failures_take_one_line(polconf, monkeypatch, error, expected):
    def fail(*_):
        raise error

    monkeypatch.setattr(output, "emit", fail)
    done = polconf("list")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert expected in done.err
    monkeypatch.setenv(running.DEBUG, "1")
    with pytest.raises(type(error)):
        polconf("list")

"""Each command and option gives what the library gives."""

import duckdb
import pytest

import polconf as pcf
from polconf.cli.app import app
from polconf.metrics.registry import BUILT_IN

BINARY = {
    "metrics --by sex --by race": lambda ev: ev.metrics(by=["sex", "race"]),
    "metrics --by sex,race --totals": lambda ev: ev.metrics(by=["sex", "race"], totals=True),
    "metrics --metrics npv,fbeta(0.5),ece": lambda ev: ev.metrics(["npv", "fbeta(0.5)", "ece"]),
    "metrics --metrics all": lambda ev: ev.metrics("all"),
    "per-class --by sex": lambda ev: ev.per_class(by="sex"),
    "matrix --normalize truth": lambda ev: ev.matrix(normalize="truth"),
    "confusion --by sex": lambda ev: ev.confusion(by="sex"),
    "curve --kind pr --max-points 9": lambda ev: ev.curve("pr", max_points=9),
    "at-thresholds --thresholds 0.2,0.7 --metrics f1": lambda ev: ev.at_thresholds(
        [0.2, 0.7], "f1"
    ),
    "best-threshold --maximize recall --subject-to fpr<=0.05": lambda ev: ev.best_threshold(
        "recall", subject_to="fpr <= 0.05"
    ),
    "best-threshold --minimize error_rate": lambda ev: ev.best_threshold(minimize="error_rate"),
    "best-threshold --fp-cost 1 --fn-cost 4": lambda ev: ev.best_threshold(fp_cost=1, fn_cost=4),
    "gains --bins 4 --by sex": lambda ev: ev.gains(4, by="sex"),
    "calibration --bins 3 --strategy quantile": lambda ev: ev.calibration(3, "quantile"),
}
MULTICLASS = {
    "metrics --average weighted": lambda ev: ev.metrics(average="weighted"),
    "metrics --metrics roc_auc_ovo,top_k_accuracy(2)": lambda ev: ev.metrics(
        ["roc_auc_ovo", "top_k_accuracy(2)"]
    ),
    "per-class": lambda ev: ev.per_class(),
    "matrix": lambda ev: ev.matrix(),
    "top-confusions -k 3": lambda ev: ev.top_confusions(3),
}


def approximately(query):
    return [pytest.approx(row) for row in query.collect().to_dicts()]


@pytest.mark.parametrize("line", BINARY)
def test_binary_commands(polconf, scored, adult, line):
    expected = BINARY[line](pcf.binary(adult, truth="income", score="score"))
    assert polconf.rows(*line.split(), *scored) == approximately(expected)


@pytest.mark.parametrize("line", MULTICLASS)
def test_multiclass_commands(polconf, digits, line):
    scores = {digit: f"score_{digit}" for digit in range(10)}
    pairs = ",".join(f"{digit}={column}" for digit, column in scores.items())
    found = polconf.rows(*line.split(), digits, "--truth", "digit", "--scores", pairs)
    assert found == approximately(
        MULTICLASS[line](pcf.multiclass(digits, truth="digit", scores=scores))
    )


def test_worked_matrix(polconf, saved, engine):
    data = saved({"y": [2, 0, 2, 2, 0, 1], "p": [0, 0, 2, 2, 0, 2]})
    rows = polconf.rows("matrix", *data, "--multiclass", "--engine", engine)
    assert [[*row.values()][1:] for row in rows] == [[2, 0, 0], [0, 0, 1], [1, 0, 2]]


def test_multilabel(polconf, saved):
    data = saved({"y": [["a", "b"], ["a"]], "p": [["a"], ["a"]]})
    (row,) = polconf.rows("metrics", *data, "--multilabel")
    assert (row["hamming_loss"], row["subset_accuracy"]) == (0.25, 0.5)


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ("", [1, 1, 1, 0]),
        ("--threshold 0.7", [1, 0, 1, 1]),
        ("--weight w", [2, 3, 5, 0]),
        ("--count w", [2, 3, 5, 0]),
        ("--positive 0", [1, 1, 0, 1]),
        ("--higher-is negative --threshold 0.2", [1, 0, 1, 1]),
    ],
)
def test_options_that_decide_the_counts(polconf, saved, options, counts):
    data = saved({"y": [1, 0, 1], "p": [0.9, 0.6, 0.2], "w": [2, 3, 5]}, "--score")
    (row,) = polconf.rows("metrics", *data, "--metrics", "tp,fp,fn,tn", *options.split())
    assert [*row.values()][2:] == counts


@pytest.mark.parametrize(
    ("labels", "positive"), [(["01", "1"], "01"), ([7, 3], "7"), ([False, True], "false")]
)
def test_positive_is_read_as_the_column_holds_it(polconf, saved, labels, positive):
    data = saved({"y": labels, "p": labels[:1] * 2})
    (row,) = polconf.rows("metrics", *data, "--positive", positive)
    assert (row["precision"], row["recall"]) == (0.5, 1)


def test_a_segment_name_may_hold_a_comma(polconf, saved):
    data = saved({"y": [1], "p": [1], "a,b": ["x"]})
    assert polconf.rows("metrics", *data, "--by", "a,b")[0]["a,b"] == "x"


def test_the_printed_threshold_gives_the_same_counts(polconf, saved):
    data = saved({"y": [1, 0, 0], "p": [2 / 3, 0.6666, 0.1]}, "--score")
    threshold = polconf.text("best-threshold", *data, "--maximize", "f1").splitlines()[1].split()[0]
    assert polconf.rows("metrics", *data, "--threshold", threshold)[0]["f1"] == 1


def test_sql_runs_in_plain_duckdb(polconf, scored):
    arguments = [*scored, "--by", "sex"]
    with duckdb.connect() as connection:
        found = connection.sql(polconf.text("sql", *arguments)).pl().drop("problem").to_dicts()
    assert found == [pytest.approx(row) for row in polconf.rows("metrics", *arguments)]


def test_list_names_every_metric(polconf):
    assert [row["name"] for row in polconf.rows("list")] == [m.example for m in BUILT_IN]


def test_every_command_has_help(polconf):
    overview = polconf.text()
    assert overview.partition("Commands:")[2].split()[0] == "metrics"
    for command in app.registered_commands:
        assert f"  {command.name} " in overview
        assert polconf.text(command.name, "-h").startswith(f"Usage: polconf {command.name}")


def test_version(polconf):
    assert polconf.text("--version") == f"polconf {pcf.__version__}\n"

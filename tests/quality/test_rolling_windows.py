"""Rolling windows, the range of windows, and which of them a gate judges."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf import window
from polconf.tasks import windows
from tests.cli.conftest import polconf  # noqa: F401
from tests.quality.test_gates import cells

SCORE = {"truth": "y", "score": "s"}
MARCH = [date(2026, 3, day) for day in range(1, 32)]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(windows, "now", lambda: datetime(2026, 3, 10, 2, 30, tzinfo=UTC))


def sample(days=MARCH[:3] + MARCH[4:6], rows=60):
    random, size = np.random.default_rng(0), len(days) * rows
    y = random.integers(0, 2, size)
    s = 1 / (1 + np.exp(0.5 - y - random.normal(size=size)))
    times = [day for day in days for _ in range(rows)]
    columns = {"t": times, "y": y, "s": s, "other": random.random(size), "g": np.arange(size) % 2}
    return pl.DataFrame(columns).with_row_index("id")


def repeated(data, days):
    """What a rolling window of so many days sees, written out."""
    last = data["t"].max()
    copies = (data.with_columns(pl.col("t") + timedelta(later)) for later in range(days))
    return pl.concat(copies).filter(pl.col("t") <= last)


@pytest.mark.parametrize(
    ("every", "period", "days", "expected"),
    [
        (
            "1d",
            "3d",
            ["03-01", "03-01", "03-02", "03-06", None],
            {"03-01": 2, "03-02": 3, "03-03": 3, "03-04": 1, "03-06": 1, None: 1},
        ),
        ("1w", "14d", ["03-01", "03-02", "03-11"], {"02-23": 1, "03-02": 2, "03-09": 2}),
        ("1mo", "1q", ["01-31", "04-30"], {"01-01": 1, "02-01": 1, "03-01": 1, "04-01": 1}),
    ],
)
def test_a_rolling_window_is_named_by_its_last_step(run, every, period, days, expected):
    times = [day and date.fromisoformat(f"2026-{day}") for day in days]
    evaluation = run.binary(pl.DataFrame({"t": times}).with_columns(y=1, s=0.9), **SCORE)
    found = evaluation.sizes(by=window("t", every, period=period))
    assert found.select(pl.col("t").dt.strftime("%m-%d"), "n").rows() == list(expected.items())


def test_rolling_hours_in_a_zone_with_a_range(run):
    times = [datetime(2026, 3, 1, hour, 40, tzinfo=UTC) for hour in (0, 1, 1, 2, 3, 4)]
    evaluation = run.binary(pl.DataFrame({"t": times}).with_columns(y=1, s=0.9), **SCORE)
    key = window("t", "1h", "Asia/Kolkata", period="2h", since="2026-03-01 07:00", until=times[4])
    assert evaluation.sizes(by=key)["n"].to_list() == [3, 3, 2]


def test_metrics_and_totals_take_each_row_once(run):
    # The last day has no labels yet, and its window still has an AUC.
    data = sample().with_columns(y=pl.when(pl.col("t") < MARCH[5]).then("y"))
    names, key = ["recall", "roc_auc"], window("t", "1d", period="3d")
    found = run.binary(data, **SCORE).metrics(names, by=[key, "g"], totals=True)
    for scope, rows, by in [("segment", repeated(data, 3), ["t", "g"]), ("by g", data, ["g"])]:
        expected = pcf.binary(rows, **SCORE).metrics(names, by=by).collect()
        assert_frame_equal(found.filter(scope=scope).select(expected.columns), expected)


QUERIES = {
    "metrics": lambda ev, by: ev.metrics("all", by=by),
    "intervals": lambda ev, by: ev.metrics(["f1", "roc_auc", "brier"], by=by, ci=0.9),
    "per_class": lambda ev, by: ev.per_class(by=by),
    "confusion": lambda ev, by: ev.confusion(by=by),
    "curve": lambda ev, by: ev.curve("roc", by=by),
    "gains": lambda ev, by: ev.gains(by=by),
    "calibration": lambda ev, by: ev.calibration(by=by),
    "at_thresholds": lambda ev, by: ev.at_thresholds([0.3, 0.6], by=by),
    "best_threshold": lambda ev, by: ev.best_threshold("f1", by=by),
    "compare": lambda ev, by: ev.compare(score="other", by=by),
    "fairness": lambda ev, by: ev.fairness(by="g", within=by),
    "rest": lambda ev, by: ev.disparity(["recall", "roc_auc"], by="g", within=by, against="rest"),
    "drift": lambda ev, by: ev.drift(sample(), by=by),
    "slices": lambda ev, by: ev.slices("g", by=by),
}


@pytest.mark.parametrize("name", QUERIES)
def test_every_query_sees_the_rows_of_the_period(engine, name):
    data, ask = sample(), QUERIES[name]
    found = ask(pcf.binary(data, **SCORE, engine=engine), window("t", "1d", period="3d"))
    expected = ask(pcf.binary(repeated(data, 3), **SCORE), window("t", "1d"))
    assert_frame_equal(found.collect(), expected.collect())


def test_several_classes(engine):
    data = sample().with_columns(p=pl.col("id") % 3, y=pl.col("id") % 4)
    found, expected = (
        pcf.multiclass(rows, truth="y", pred="p", engine=engine).metrics(by=key).collect()
        for rows, key in [(data, window("t", "1d", period="3d")), (repeated(data, 3), "t")]
    )
    assert_frame_equal(found, expected)


def test_a_row_is_no_duplicate_of_itself(engine):
    data = sample().with_columns(pl.col("id").clip(1))
    found = pcf.binary(data, **SCORE, engine=engine).audit("id", window("t", "1d", period="2d"))
    assert found.collect().select("t", "finding", "count").rows() == [
        (day, "duplicate_id", 2) for day in MARCH[:2]
    ]


def test_since_and_until_choose_windows_and_never_cut_one(run):
    evaluation = run.binary(sample(MARCH[:20], 2), **SCORE)
    weeks = evaluation.sizes(by=window("t", "1w", since="2026-03-04", until=MARCH[9]))
    assert weeks.select("t", "n").rows() == [(MARCH[1], 14), (MARCH[8], 14)]
    days = evaluation.sizes(by=window("t", "1d", period="1w", since="1d", until="now"))
    assert days.select("t", "n").rows() == [(MARCH[8], 14), (MARCH[9], 14)]


def feed(days, **more):
    return pl.concat(cells(45, 5, 5, 45, t=day, **more) for day in days)


def judged(data, rules, **options):
    verdict = pcf.binary(data, **SCORE).check(rules, by=window("t", "1d", **options))
    return verdict, verdict.table.select(pl.col("t").dt.day(), "status").rows()


@pytest.mark.parametrize("options", [{}, {"period": "30d"}, {"mature_after": "3d"}])
def test_a_feed_that_stopped_is_insufficient(options):
    verdict, rows = judged(feed(MARCH[4:6]), "recall >= 0.8", since="6d", until="now", **options)
    missing = [(day, "insufficient") for day in (7, 8, 9)]
    assert rows == [(4, "insufficient"), (5, "pass"), (6, "pass"), *missing]
    assert (verdict.not_due, verdict.sizes["n"]) == (1, 200)


def test_a_feed_with_no_rows_in_the_range(engine):
    key = window("t", "1d", since="2d", until="now")
    for data in (feed(MARCH[:2]), feed(MARCH[:1]).with_columns(t=None)):
        for by in (key, [key, "g"]):
            evaluation = pcf.binary(data.with_columns(g=1), **SCORE, engine=engine)
            assert evaluation.check("recall > 0", by=by).status == "insufficient"


def test_the_running_window_may_be_short_of_rows_but_not_broken():
    def status(today, rule):
        data = pl.concat([feed(MARCH[8:9]), today.with_columns(t=MARCH[9])])
        return judged(data, rule, until="now")[0].status

    assert status(cells(1, 0, 1, 0), "recall >= 0.8") == "pass"
    assert status(cells(1, 0, 1, 0), "n_rows >= 100") == "pass"
    assert status(cells(20, 0, 20, 0), "recall >= 0.8") == "fail"
    unanswered = cells(20, 0, 20, 0).with_columns(s=pl.lit(None, pl.Float64))
    assert status(unanswered, "recall >= 0.8") == "insufficient"


def test_windows_that_await_labels_are_judged_on_rules_that_need_none():
    # The 6th ended on the 7th at midnight, just over three days ago.
    data = feed(MARCH[4:9]).with_columns(y=pl.when(pl.col("t") <= MARCH[5]).then("y"))
    rules = ["recall >= 0.8", "label_coverage >= 0.9", "selection_rate <= 0.6"]
    verdict, rows = judged(data, rules, mature_after="3d")
    assert [day for day, _ in rows] == [5, 6, 5, 6, 5, 6, 7, 8, 9]
    assert verdict.summary == "Passed: 9 passed, 0 failed, 0 with insufficient data, 6 not yet due."
    assert judged(data, rules, mature_after="2d")[0].status == "fail"
    assert judged(data, rules[0], mature_after="90d")[0].status == "insufficient"


def test_a_rule_file_and_the_command_line(polconf, tmp_path):  # noqa: F811
    feed(MARCH[4:6]).write_parquet(path := tmp_path / "rows.parquet")
    (gate := tmp_path / "gate.toml").write_text(
        'version = 1\nrules = ["recall >= 0.8"]\n[by]\ncolumn = "t"\nevery = "1d"\n'
        'period = "2d"\nsince = 2026-03-06\nuntil = "now"\nmature_after = "1d"'
    )
    given = [path, "--truth", "y", "--score", "s"]
    flags = ["--by", "t:1d", "--period", "2d", "--since", "2026-03-06", "--until", "now"]
    from_file = polconf("check", *given, "--rules", gate)
    typed = polconf("check", *given, *flags, "--mature-after", "1d", "--rule", "recall >= 0.8")
    assert (from_file.status, from_file.out) == (3, typed.out)
    assert "200 rows used" in polconf.text("metrics", *given, *flags[:4])
    assert "100 rows used" in polconf.text("metrics", *given, *flags[:2], *flags[4:])
    assert "--by ts:1d" in polconf.mistake("check", *given, "--rules", gate, "--until", "now")


@pytest.mark.parametrize(
    ("every", "options", "message"),
    [
        ("1d", {"period": "1mo"}, "no whole number of steps"),
        ("1w", {"period": "10d"}, "no whole number of steps"),
        ("1d", {"period": "0d"}, "no whole number of steps"),
        ("1d", {"period": 30}, "such as '30d'"),
        ("1h", {"period": "90d"}, "past the limit of 1,000"),
        ("1d", {"since": "yesterday"}, "takes a date"),
        ("1d", {"since": "now", "until": "30d"}, "lies after"),
        ("1d", {"mature_after": "3 months"}, "such as '30d'"),
        ("1d", {"mature_after": "99999y"}, "over 1,000 years"),
    ],
)
def test_mistakes(every, options, message):
    with pytest.raises(pcf.UsageError, match=message):
        window("t", every, **options)

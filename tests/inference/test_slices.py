from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

import polconf as pcf
from polconf.analyses.slices.features import round_edges
from tests.inference.samples import ends, from_counts, repeated

FEATURES = ["region", "device", "age", "noise"]
PLANTED = (pl.col("region") == "north") & (pl.col("age") >= 80)


def planted(where=PLANTED, rows=4_000, seed=0):
    """A model that is wrong one time in ten, but six times in ten in one slice."""
    random = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "region": random.choice(["north", "south", "east"], rows),
            "device": random.integers(0, 4, rows),
            "age": random.permutation(rows) % 100,
            "noise": random.normal(size=rows),
            "y": random.random(rows) < 0.5,
            "luck": random.random(rows),
            "c": random.integers(0, 4, rows),
            "w": random.uniform(0.5, 2, rows),
        }
    )
    wrong = pl.col("luck") < pl.when(where).then(0.6).otherwise(0.1)
    return frame.with_columns(p=pl.col("y") ^ wrong)


def search(frame, *arguments, engine="polars", **options):
    evaluation = pcf.binary(frame, truth="y", pred="p", engine=engine)
    return evaluation.slices(*arguments, **options).collect()


def test_a_planted_slice_comes_first(run):
    if not run.raises:
        pytest.skip("slices has no SQL form.")
    frame = planted(rows=1_000)
    found = run.binary(frame, truth="y", pred="p").slices(["region", "age"])
    own = frame.filter(PLANTED)
    wrong = (own["y"] != own["p"]).sum()
    assert found.row(0)[:4] == ("region = north & age >= 80", 2, "error_rate", own.height)
    assert found["value"][0] == approx(wrong / own.height)
    assert found["overall"][0] == approx((frame["y"] != frame["p"]).mean())
    assert ends(found, "value") == approx(proportion_confint(wrong, own.height, method="wilson"))


@pytest.mark.parametrize("metric", ["accuracy", "fpr", "f1", "mcc"])
def test_any_rate_with_a_direction_finds_it(metric):
    found = search(planted(), FEATURES, metric)
    assert found["slice"][0] == "region = north & age >= 80"
    assert found["value_low"][0] < found["value"][0] < found["value_high"][0]


def test_near_duplicates_of_a_parent_are_left_out(engine):
    frame = planted(pl.col("device") == 2).with_columns(same=pl.col("device") < 9)
    assert search(frame, [*FEATURES, "same"], depth=3, engine=engine)["slice"].to_list() == [
        "device = 2"
    ]


def test_three_features_can_make_a_slice():
    frame = planted(PLANTED & (pl.col("device") == 1), rows=12_000)
    found = search(frame, FEATURES, depth=3, k=1)
    assert found["slice"].to_list() == ["region = north & device = 1 & age >= 80"]


def test_p_values_are_fishers_and_adjusted_by_benjamini_and_hochberg():
    wrong = {"a": 40, "b": 33, "c": 10, "d": 12, "e": 9}
    found = search(from_counts(**{g: (100 - k, k, 0, 0) for g, k in wrong.items()}), "g")
    tables = [[[k, 100 - k], [104 - k, 296 + k]] for k in wrong.values()]
    expected = [stats.fisher_exact(table, "greater").pvalue for table in tables]
    assert found["p_value"].to_list() == approx(expected[:2])
    assert found["p_adjusted"].to_list() == approx(multipletests(expected, method="fdr_bh")[1][:2])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pl.Series([None, "x"]), "f is null"),
        (pl.Series([float("nan"), 1.0]), "f is null"),
        (pl.Series([True, False]), "f = true"),
        (pl.Series(["it's", "x"], dtype=pl.Enum(["x", "it's"])), "f = it's"),
        (pl.Series(["b", "a"], dtype=pl.Categorical), "f = b"),
        (pl.Series([date(2024, 1, 2), date(2024, 1, 3)]), "f = 2024-01-02"),
        (pl.Series([0.7, 0.2], dtype=pl.Float32), "f >= 0.7"),
        (pl.Series([-np.inf, 0.25]), "f < 0.2"),
        (pl.Series([7, 3], dtype=pl.UInt8), "f = 7"),
    ],
)
def test_features_of_each_type(engine, values, expected):
    frame = planted(pl.col("device") == 0, rows=400)
    frame = frame.with_columns(f=values.gather((frame["device"] > 0).cast(int)))
    assert search(frame, "f", engine=engine)["slice"].to_list() == [expected]


def test_given_bins_are_kept_and_a_common_value_is_a_bin_of_its_own():
    frame = planted(pl.col("age") >= 93).with_columns(gain=(pl.col("age") - 92).clip(0) * 1000.0)
    assert search(frame, pcf.bins("age", [10, 93]))["slice"].to_list() == ["age >= 93"]
    assert search(frame, "gain")["slice"].to_list() == ["gain >= 1000"]


def test_each_segment_is_searched_by_itself(engine):
    frame = planted().rename({"region": "^r.*$"})
    found = search(frame, ["device", "age"], by="^r.*$", engine=engine)
    assert [row[:2] for row in found.rows()] == [("north", "age >= 80")]


def test_engines_counts_and_the_scale_of_weights_change_nothing():
    frame, options = planted(), {"truth": "y", "pred": "p", "weight": "w"}
    counted = pcf.binary(frame, count="c", engine="duckdb", **options).slices(FEATURES)
    rescaled = pcf.binary(repeated(frame).with_columns(pl.col("w") * 9), **options).slices(FEATURES)
    assert counted.collect().height
    assert_frame_equal(counted.collect(), rescaled.lazy().collect())


def test_several_classes_are_searched_by_their_errors(engine):
    frame = planted().with_columns(pl.col("y", "p").cast(pl.String))
    found = pcf.multiclass(frame, truth="y", pred="p", engine=engine).slices(FEATURES).collect()
    assert_frame_equal(found, search(planted(), FEATURES))


def test_an_id_and_an_empty_table_have_no_slices(engine):
    frame = planted().with_columns(id=pl.format("row {}", pl.int_range(pl.len())))
    assert search(frame, "id", engine=engine).is_empty()
    assert search(frame.clear(), FEATURES, engine=engine).schema == search(frame, "id").schema
    with pytest.raises(pcf.UsageError, match=r"over 1,000 values.* in 'id'"):
        search(frame, "id", min_n=1, engine=engine)
    with pytest.raises(pcf.UsageError, match="slices to weigh"):
        search(frame, FEATURES, by="id", bins=10, engine=engine)


def test_invalid_data_is_not_searched():
    with pytest.raises(pcf.DataError, match="labels"):
        search(planted().with_columns(y="device"), FEATURES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": []}, "nothing to search"),
        ({"features": "agee"}, "Did you mean 'age'"),
        ({"features": "age", "metric": "selection_rate"}, "worse direction"),
        ({"features": "age", "depth": 9}, "depth must be"),
        ({"features": "age", "fdr": 5}, "fdr must be"),
        ({"features": [f"f{i}" for i in range(101)]}, "5,050 sets"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pcf.UsageError, match=message):
        pcf.binary(planted(rows=5), truth="y", pred="p").slices(**options)


def test_there_is_no_sql_form():
    with pytest.raises(pcf.UsageError, match="no SQL form"):
        pcf.binary(planted(rows=5), truth="y", pred="p").slices("age").sql()


@pytest.mark.parametrize(
    ("ranges", "edge"),
    [
        ([(0.0, 10.2), (10.3, 20.0)], 10.0),
        ([(0.0, 9.7), (9.8, 20.0)], 10.0),
        ([(9.0, 10.2), (10.3, 20.0)], 10.3),
    ],
)
def test_an_edge_is_rounded_by_up_to_a_twentieth_of_the_narrower_bin(ranges, edge):
    assert round_edges(ranges, pl.Float64()) == [edge]


@pytest.mark.parametrize("dtype", [pl.String, pl.UInt64])
def test_rare_values_are_no_part_of_the_null_slice(engine, dtype):
    codes = [1] * 200 + [None] * 50 + [2**63 + 5] * 20
    data = pl.DataFrame({"y": [1] * 270, "p": [1] * 200 + [0] * 50 + [1] * 20})
    data = data.with_columns(f=pl.Series(codes, dtype=pl.UInt64).cast(dtype))
    found = pcf.binary(data, truth="y", pred="p", engine=engine).slices("f").collect()
    assert found["slice", "n", "value"].rows() == [("f is null", 50, 1.0)]


@pytest.mark.parametrize("value", [-1.5, 0.5, 1.5])
def test_a_constant_feature_sets_rows_apart_by_being_there(engine, value):
    data = {"y": [1] * 200, "p": [0] * 50 + [1] * 150, "f": [value] * 50 + [None] * 150}
    found = pcf.binary(data, truth="y", pred="p", engine=engine).slices("f").collect()
    assert found["slice", "n"].rows() == [("f is not null", 50)]

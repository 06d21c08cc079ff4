"""What the examples in docstrings take as given."""

from pathlib import Path

import polars as pl
import pytest

import polconf as pcf

DATASETS = Path(__file__).parents[1] / "datasets"


@pytest.fixture(autouse=True)
def example_names(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        (folder / "datasets").symlink_to(DATASETS)
        request.getfixturevalue("monkeypatch").chdir(folder)
        ev = pcf.binary("datasets/adult.parquet", truth="income", score="score")
        doctest_namespace.update(pcf=pcf, pl=pl, ev=ev)

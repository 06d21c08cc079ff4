"""A seeded slice of benchmarks/coverage.py. Bounds allow for three standard errors."""

import numpy as np
import pytest

from benchmarks import coverage

DESIGNS = {design.name: design for design in coverage.DESIGNS}
TRIALS = 300


def slack(share, trials):
    return 3 * np.sqrt(share * (1 - share) / trials)


@pytest.mark.parametrize(
    ("design", "studies"),
    [
        ("24 rows", ["accuracy", "f1", "roc_auc"]),
        ("400 rows", ["mcc", "ks", "average_precision", "log_loss", "macro f1", "compare, f1"]),
        ("5 rare", ["roc_auc"]),
        ("heavy weights", ["roc_auc", "brier"]),
        ("12 customers", ["recall", "roc_auc", "compare, roc_auc", "disparity, recall"]),
    ],
)
def test_intervals_cover_the_truth(design, studies):
    found = coverage.coverages(studies, DESIGNS[design], TRIALS, aucs=[0.88])
    for study, (share,) in found.items():
        assert share >= 0.94 - slack(0.94, TRIALS), study
        assert share <= 0.96 + slack(0.96, TRIALS) or design != "400 rows", study


def test_noise_has_no_slices():
    assert coverage.slices_found_in_noise(rows=1_500, trials=20) <= 0.05 + slack(0.05, 20)

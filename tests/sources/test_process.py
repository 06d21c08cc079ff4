"""What a real process does when its output or its memory runs short."""

import sys

import pytest

from tests.cli.test_process import finish, start

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Uses Linux's devices and limits.")


def capped(name, size):
    return f"import resource; resource.setrlimit(resource.RLIMIT_{name}, ({size}, {size}))"


@pytest.fixture
def scored(adult):
    return [adult, "--truth", "income", "--score", "score"]


def test_a_short_write_is_an_error(scored, tmp_path):
    with (tmp_path / "curve.csv").open("w") as file:
        options = {"before": capped("FSIZE", 1_000), "PYTHONUNBUFFERED": "1"}
        process = start("curve", *scored, "--format", "csv", stdout=file, **options)
    assert finish(process) == (2, "polconf: File too large.\n")


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_an_output_that_is_a_stream_is_written_in_place(scored, tmp_path, stream):
    (log := tmp_path / "log.txt").write_text("earlier\n")
    with log.open("a") as file:
        options = ["--format", "csv", "--output", f"/dev/{stream}"]
        process = start("metrics", *scored, *options, **{stream: file})
    assert finish(process)[0] == 0
    assert log.read_text().startswith("earlier\nn,")


@pytest.mark.parametrize("megabytes", [60, 250, 400])
def test_running_out_of_memory_is_no_verdict(scored, megabytes):
    before = capped("AS", megabytes * 10**6)
    status, complaint = finish(start("check", *scored, "--rule", "roc_auc > 0.5", before=before))
    assert status == 2
    assert "not enough memory" in complaint


def test_a_verdict_under_a_cap_that_is_not_reached(scored):
    process = start("check", *scored, "--rule", "roc_auc > 0.99", before=capped("AS", 2**40))
    assert finish(process) == (1, "")


def test_labels_on_the_command_line_have_the_type_of_both_columns(save):
    path = save("y,p\n1,1.0\n2,refused\n")
    options = ["--truth", "y", "--pred", "p", "--multiclass", "--labels", "1,2,refused"]
    process = start("metrics", path, *options, "--metrics", "accuracy", "--format", "csv")
    assert process.communicate(timeout=60)[0].split() == ["n,n_missing,accuracy", "2,0,0.5"]

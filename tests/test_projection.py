import pytest

from benchmarks.projection import project
from w2v.config.settings import Settings


def test_measured_rounds_that_send_half_of_all_rows_are_projected_so():
    """Two workers, 10 rounds, 1,000 words of 256 bytes in each of two tables. A second for 1.28 MB."""
    two = {"rounds": 10, "words": 1000, "tokens": 10**5, "bytes_sent": 2 * 10 * 256_000}
    real = {1: {"tokens_per_second": 5e6}, 2: two | {"exchange_share": 0.25, "train_seconds": 8}}
    gpus, nodes = project(Settings().changed({"model.dim": 128, "train.epochs": 5}), real, cores=2)
    assert gpus["gb_a_worker"] == pytest.approx(gpus["rounds"] * 0.512 * 7 / 8)
    assert gpus["link_seconds"] == pytest.approx(gpus["gb_a_worker"] / 10)
    assert "kernel_seconds" not in gpus
    assert nodes["exchange_seconds"] == pytest.approx(nodes["gb_a_worker"] * 1000 / 1.28)
    assert (nodes["one_node_seconds"], nodes["kernel_seconds"]) == (500, 500 / 32)

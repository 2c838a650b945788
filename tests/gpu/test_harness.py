"""What lets the suite pass on a machine with a GPU."""

import os

import pytest

from tests.gpu.conftest import _outcome


def test_other_tests_see_no_gpu():
    """Those that compare bits would otherwise train on it."""
    assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


def test_a_skip_gets_back_from_the_kernels_process(request):
    process = request.getfixturevalue("kernel_process")
    assert process.submit(_outcome, pytest.skip, {"reason": "on a GPU"}).result() == ("skip", "on a GPU")

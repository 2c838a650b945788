"""From scores to gradients on a GPU: one small function for each loss. `nn/losses.py` has the formulas.

Each function takes scores of [inputs, SLOTS], and returns their losses and −∂loss/∂score in the same shape.
`slots` is three tensors of [1, SLOTS]: whether each slot holds its window's centre word, whether it is in
use, and the offset of its score or the side of its node.
"""

import triton
import triton.language as tl


@triton.jit
def _logistic(score: tl.tensor, wanted: tl.tensor) -> tl.tuple:
    """The logistic loss for the label `wanted`, and its slope. Both use e^−|z|, which cannot overflow."""
    z = tl.where(wanted, -score, score)
    small = tl.exp(-tl.abs(z))
    sigmoid = tl.where(z > 0, 1.0, small) / (1.0 + small)
    return tl.where(z < 0, 0.0, z) + tl.log(1.0 + small), tl.where(wanted, sigmoid, -sigmoid)


@triton.jit
def negative_sampling(score: tl.tensor, slots: tl.tuple, WIDTH: tl.constexpr) -> tl.tuple:
    is_centre, _, _ = slots
    return _logistic(score, is_centre)


@triton.jit
def nce(score: tl.tensor, slots: tl.tuple, WIDTH: tl.constexpr) -> tl.tuple:
    is_centre, _, offset = slots
    return _logistic(score - offset, is_centre)


@triton.jit
def hierarchical_softmax(score: tl.tensor, slots: tl.tuple, WIDTH: tl.constexpr) -> tl.tuple:
    _, _, side = slots
    return _logistic(score, side > 0)


@triton.jit
def sampled_softmax(score: tl.tensor, slots: tl.tuple, WIDTH: tl.constexpr) -> tl.tuple:
    """The softmax is over each window's `WIDTH` slots, which all lie in one tile."""
    is_centre, used, offset = slots
    corrected = tl.where(used, score - offset, -1e30)
    by_window = tl.reshape(corrected, (score.shape[0], score.shape[1] // WIDTH, WIDTH))
    shifted = by_window - tl.max(by_window, 2, keep_dims=True)
    log_share = tl.reshape(shifted - tl.log(tl.sum(tl.exp(shifted), 2, keep_dims=True)), score.shape)
    return tl.where(is_centre, -log_share, 0.0), tl.where(is_centre, 1.0, 0.0) - tl.exp(log_share)


KERNELS = {loss.__name__: loss for loss in (negative_sampling, nce, hierarchical_softmax, sampled_softmax)}
"""Each loss's function, by its name in `config/losses.py`."""

"""From a tile's scores to its losses and their slopes downhill. `nn/losses.py` has the formulas.

Scores are [inputs, SLOTS]. The other tensors are [1, SLOTS], and say what each slot is.
"""

import triton
import triton.language as tl


@triton.jit
def _logistic(score: tl.tensor, wanted: tl.tensor) -> tl.tuple:
    """Both come from e^−|z|, which cannot overflow."""
    z = tl.where(wanted, -score, score)
    small = tl.exp(-tl.abs(z))
    sigmoid = tl.where(z > 0, 1.0, small) / (1.0 + small)
    return tl.where(z < 0, 0.0, z) + tl.log(1.0 + small), tl.where(wanted, sigmoid, -sigmoid)


@triton.jit
def _softmax(score: tl.tensor, is_centre: tl.tensor, used: tl.tensor, WIDTH: tl.constexpr) -> tl.tuple:
    """Over each window's slots, which all lie in one tile."""
    by_window = tl.reshape(tl.where(used, score, -1e30), (score.shape[0], score.shape[1] // WIDTH, WIDTH))
    shifted = by_window - tl.max(by_window, 2, keep_dims=True)
    log_share = tl.reshape(shifted - tl.log(tl.sum(tl.exp(shifted), 2, keep_dims=True)), score.shape)
    return tl.where(is_centre, -log_share, 0.0), tl.where(is_centre, 1.0, 0.0) - tl.exp(log_share)


@triton.jit
def loss_and_slope(score: tl.tensor, slots: tl.tuple, LOSS: tl.constexpr, WIDTH: tl.constexpr) -> tl.tuple:
    is_centre, used, marks = slots
    if LOSS == "sampled_softmax":
        return _softmax(score - marks, is_centre, used, WIDTH)
    elif LOSS == "nce":
        return _logistic(score - marks, is_centre)
    elif LOSS == "hierarchical_softmax":
        return _logistic(score, marks > 0)
    else:
        return _logistic(score, is_centre)

"""The table of losses: all that the rest of w2v needs to know about each, as plain data.

A loss's formula is in `nn/losses.py`, and its kernels are in `kernels/cpu/losses.py` and
`kernels/gpu/losses.py`, each under the name that it has here. docs/extending.md shows how to add one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeVar

from w2v.errors import SettingsError

T = TypeVar("T")


class LearningRates(NamedTuple):
    """A loss's default learning rate for each architecture."""

    skipgram: float
    cbow: float
    exact_cbow: float
    """The learning rate for CBOW's exact gradient, which is smaller by the size of the context. It is about
    three times `cbow` under SGD, and equal to `cbow` under Adagrad, which scales the gradient itself."""


@dataclass(frozen=True, kw_only=True)
class Loss:
    name: str
    outputs: Literal["noise", "path", "all"]
    """The rows of V that a prediction scores: its target and some noise words, the nodes on the target's
    path in a Huffman tree, or every word."""
    estimates: Literal["probability", "ratio to noise"]
    """What a trained score is the logarithm of. `recommend` turns either into a probability."""
    learning_rates: LearningRates
    """The defaults on the fused engine."""
    autograd_optimizer: Literal["sgd", "adagrad"]
    """The default on the autograd engine."""
    curvature: float
    """The loss's mean second derivative by a score, which the merge of workers' changes needs. It is an
    estimate, and erring low is worse: with 0.03 for negative sampling, the steps of 32 workers overshoot."""
    negatives: int = 5
    """The default number of noise words."""
    skips_target_as_noise: bool = False
    """Whether a noise word that happens to be the target is left out."""
    corrects_for_noise: bool = False
    """Whether each score is lowered by log(k·Q(word)), for k noise words drawn from Q."""
    fixed_partition: bool = False
    """Whether each score is also lowered by log N for N words, so that an untrained model is uniform."""
    softmax_over_noise: bool = False
    """Whether a window's scores enter one softmax. They then share `curvature`, and a kernel needs them all
    at once."""
    faster_rare_words: bool = False
    """The default of `train.faster_rare_words`."""

    @property
    def draws_noise(self) -> bool:
        return self.outputs == "noise"

    @property
    def has_tree(self) -> bool:
        """Whether the rows of V are a tree's inner nodes, rather than words."""
        return self.outputs == "path"

    @property
    def scores_all_words(self) -> bool:
        """Whether V's gradient is dense. The fused engine then uses matrix products, not a window kernel."""
        return self.outputs == "all"

    @property
    def fused_optimizer(self) -> Literal["sgd", "adagrad"]:
        return "adagrad" if self.scores_all_words else "sgd"

    def among(self, implementations: Mapping[str, T], where: str) -> T:
        """Look this loss up by name in a table of formulas or kernels.

        Raises `SettingsError` if it is missing. `where` names the table's file in that message.
        """
        if self.name not in implementations:
            raise SettingsError(f"loss={self.name} is not implemented in {where}.")
        return implementations[self.name]


WORD2VEC_RATES = LearningRates(0.025, 0.05, 0.15)
"""The original word2vec's learning rates. The others below come from sweeps on the demo corpus."""

_ALL = (
    Loss(
        name="negative_sampling",
        outputs="noise",
        estimates="ratio to noise",
        learning_rates=WORD2VEC_RATES,
        autograd_optimizer="sgd",
        curvature=0.1,
        skips_target_as_noise=True,
    ),
    Loss(
        name="softmax",
        outputs="all",
        estimates="probability",
        learning_rates=LearningRates(0.3, 0.3, 0.3),
        autograd_optimizer="adagrad",
        curvature=1.0,
    ),
    Loss(
        name="sampled_softmax",
        outputs="noise",
        estimates="probability",
        learning_rates=LearningRates(0.025, 0.07, 0.2),
        autograd_optimizer="adagrad",
        curvature=0.7,
        negatives=15,
        skips_target_as_noise=True,
        corrects_for_noise=True,
        softmax_over_noise=True,
        faster_rare_words=True,
    ),
    Loss(
        name="nce",
        outputs="noise",
        estimates="probability",
        # The sweep chose 0.1 for CBOW, but on Wikipedia that lost 0.03 on every score.
        learning_rates=LearningRates(0.035, 0.06, 0.18),
        autograd_optimizer="adagrad",
        curvature=0.1,
        negatives=15,
        corrects_for_noise=True,
        fixed_partition=True,
        faster_rare_words=True,
    ),
    Loss(
        name="hierarchical_softmax",
        outputs="path",
        estimates="probability",
        learning_rates=WORD2VEC_RATES,
        autograd_optimizer="adagrad",
        curvature=0.2,
    ),
)
LOSSES = {loss.name: loss for loss in _ALL}
DEFAULT_LOSS = LOSSES["negative_sampling"]

"""Which settings have an effect on a run, given the others."""

from typing import Any

from w2v.config.schema import flatten
from w2v.config.settings import KIND_KEYS, Settings


def settings_that_apply(settings: Settings) -> dict[str, Any]:
    """The settings that shaped the model and its scores, under their dotted keys. Unset ones are left out."""
    corpus, model, train = settings.corpus, settings.model, settings.train
    several_workers = train.workers != 1
    applies = {
        ("run.", "ray.", "tracking.", "corpus.cache", "corpus.version", "train.version"): False,
        ("train.checkpoint_", "train.max_failures"): False,
        ("corpus.split",): corpus.location == "hub" or corpus.split != "train",
        ("corpus.format", "corpus.encoding", "corpus.quoting"): corpus.location == "local",
        ("tokenizer.",): corpus.kind == "text",
        ("phrases.",): settings.phrases.passes > 0,
        ("model.cbow_gradient",): model.architecture == "cbow",
        ("model.window",): model.context != "line",
        ("model.min_n", "model.max_n", "model.buckets", "model.jamo"): model.max_n > 0,
        ("loss.negatives", "loss.exponent"): settings.loss.kind.draws_noise,
        ("train.batch",): settings.engine == "autograd",
        ("train.merge",): several_workers,
        ("train.wire",): several_workers and settings.engine == "fused",
        ("train.freeze",): train.init is not None,
        ("evaluation.k",): bool(corpus.holdout or settings.evaluation.sequences),
        ("evaluation.analogy_vocabulary",): bool(settings.evaluation.builtin or settings.evaluation.analogy),
    }
    idle = [start for starts, applying in applies.items() if not applying for start in starts]
    of_other_kinds = {
        f"corpus.{name}" for kind in KIND_KEYS.keys() - {corpus.kind} for name in KIND_KEYS[kind]
    }
    return {
        key: value
        for key, value in flatten(settings.to_dict()).items()
        if not key.startswith(tuple(idle)) and key not in of_other_kinds and value not in (None, ())
    }

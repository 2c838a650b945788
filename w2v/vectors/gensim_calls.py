"""Helpful errors for someone who makes one of gensim's calls that `Model` and `Vectors` do not offer."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

TO_GENSIM = "to_gensim() gives a copy as gensim's own class, with all of its calls."

_TRAINING = ("train", "build_vocab", "build_vocab_from_freq", "reset_from", "get_latest_training_loss")
_TO_TRAIN = "To train, use w2v.train, or w2v.gensim.Word2Vec for gensim's training calls."
_ADVICE = {
    **dict.fromkeys(_TRAINING, _TO_TRAIN),
    **dict.fromkeys(("index2word", "index2entity"), "As in gensim 4, use index_to_key."),
    "vocab": "As in gensim 4, use key_to_index and get_vecattr.",
    "word_vec": "As in gensim 4, use get_vector.",
    "words_closer_than": "As in gensim 4, use closer_than.",
    "init_sims": "As in gensim 4, use get_normed_vectors.",
    "syn1neg": "Only a model with an output vector for each word, V, has it.",
}


def no_attribute(owner: object, name: str, advice: str = "") -> AttributeError:
    """The error for a missing attribute, with advice on what to use in its place."""
    sentences = [f"{type(owner).__name__!r} object has no attribute {name!r}."]
    advice = advice or _ADVICE.get(name, "")
    if advice:
        sentences.append(advice)
    sentences.append(TO_GENSIM)
    return AttributeError(" ".join(sentences), name=name, obj=owner)


def fewer_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that takes fewer arguments than gensim's, so that its TypeError lists them."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            signature.bind_partial(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(name for name in signature.parameters if name not in ("self", "cls"))
            raise TypeError(f"{function.__name__}(): {error}. It takes {names}. {TO_GENSIM}") from None
        return function(*args, **kwargs)

    return checked

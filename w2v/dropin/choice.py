"""Which code trains an epoch: ours, unless it would ignore something or the call is too small to gain.

Nothing here is timed or depends on what the process has loaded, so a seed always gives the same model. Work
is counted in predictions, of which gensim makes about three million a second on two cores.
"""

from __future__ import annotations

import math
from typing import Any

from gensim.models import fasttext, word2vec

from w2v.config import limits
from w2v.dropin.tables import has_ngrams
from w2v.io.machine import usable_cores

FIRST_WORK = 5_000_000
"""The work that repays loading the kernel, which takes two seconds. A model's nth call needs an nth of it."""
CALL_WORK, EPOCH_WORK = 30_000, 3000
"""The work that repays the set-up of a call, and of an epoch, apart from what grows with the vocabulary."""
CALL_WORK_A_WORD, TREE_WORK_A_WORD = 0.5, 8
"""The work, for each word, that repays building a call's sampling tables, or with `hs=1` its tree too."""
EPOCH_WORK_A_WORD, COPY_WORK_A_WORD = 0.05, 2
"""The work, for each word, that repays an epoch's check for changes, or with n-grams its copy of the rows."""
NGRAM_WORK = 3
"""How many times as long a prediction takes gensim with n-grams."""
COMPOSE_TOKENS_A_WORD = 10
"""The tokens that an epoch needs for each word, so that composing the vectors costs little beside it."""
FEW_WORDS = 300
"""The number of words whose vectors cost little to compose beside even the shortest epoch."""

REPLACED_METHODS = (
    "_do_train_epoch",
    "_do_train_job",
    "_get_next_alpha",
    "_get_thread_working_mem",
    "_job_producer",
    "_log_epoch_progress",
    "_log_progress",
    "_raw_word_count",
    "_worker_loop",
    "_worker_loop_corpusfile",
    "create_binary_tree",
)
"""The methods whose work our epoch does in its own way, so that an override would be lost."""
_GENSIMS_METHODS = {
    kind: {name: getattr(kind, name) for name in REPLACED_METHODS}
    for kind in (word2vec.Word2Vec, fasttext.FastText)
}
"""The replaced methods as gensim has them at import, since a script may patch gensim's own class."""


def unserved(model: Any) -> list[str]:
    """The parts of a model that our kernel would ignore, or cannot train."""
    gensim_class = fasttext.FastText if isinstance(model, fasttext.FastText) else word2vec.Word2Vec
    reasons = [
        f"an override of {name}"
        for name in REPLACED_METHODS
        if name in vars(model) or getattr(type(model), name) is not _GENSIMS_METHODS[gensim_class][name]
    ]
    if has_ngrams(model) and not (model.sg or model.cbow_mean):
        reasons.append("cbow_mean=0 with n-grams")
    if model.hs and len(model.wv) < 2:
        reasons.append("hs=1 on one word")
    if min(model.alpha, model.min_alpha) < 0:  # loops that lower alpha by hand often run past 0
        reasons.append("an alpha or min_alpha below 0")
    ranges = {"vector_size": limits.MAX_DIM, "window": limits.MAX_WINDOW, "negative": limits.MAX_NEGATIVES}
    reasons += [f"{name} over {most:,}" for name, most in ranges.items() if getattr(model, name) > most]
    return reasons


def least_tokens(model: Any, from_file: bool = False) -> float:
    """The tokens in an epoch from which our kernel trains it. gensim's code trains a shorter one."""
    if model.compute_loss and isinstance(model, fasttext.FastText):  # gensim's code would report 0
        return 0
    work_a_token = (model.window + 1 if model.sg else 1) * (NGRAM_WORK if has_ngrams(model) else 1)
    # Each of gensim's threads reads its own part of a `corpus_file`, and we read with one.
    if from_file and work_a_token * model.epochs < threads(model):
        return math.inf

    words = len(model.wv)
    for_call = CALL_WORK + words * (TREE_WORK_A_WORD if model.hs else CALL_WORK_A_WORD)
    for_epoch = EPOCH_WORK + words * (COPY_WORK_A_WORD if has_ngrams(model) else EPOCH_WORK_A_WORD)
    set_up = for_call + model.epochs * for_epoch
    loading = FIRST_WORK / (model.train_count + 1)
    tokens = max(set_up, loading) / (work_a_token * model.epochs)
    if model.batch_words > word2vec.MAX_WORDS_IN_BATCH and not from_file:  # gensim would cut such a batch off
        return min(tokens, word2vec.MAX_WORDS_IN_BATCH)
    return tokens


def may_compose(model: Any, tokens: int) -> bool:
    """Whether composing every word from its n-grams costs little beside an epoch of this many tokens."""
    return len(model.wv) <= FEW_WORDS + tokens / COMPOSE_TOKENS_A_WORD


def threads(model: Any) -> int:
    return min(model.workers, usable_cores())

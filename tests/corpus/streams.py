import re
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from w2v.config.options import settings_from
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import load_tokenizer
from w2v.errors import CorpusError
from w2v.io.folder import Folder


def lines(corpus, ids=None):
    """An encoded corpus, or these ids of it, as lists of words."""
    words, ids = corpus.words(), corpus.ids() if ids is None else ids
    return [[words[i] for i in line if i >= 0] for line in np.split(ids, np.flatnonzero(ids < 0)[:-1])]


def sequences(data, warn=print, **options):
    """The trained lines and the held-out ones, sorted. By default, `data` is a log."""
    in_memory = not isinstance(data, Path)
    options = {"kind": "events", "min_count": 1, "holdout": 0} | options
    settings = settings_from(options, None if in_memory else str(data))
    with tempfile.TemporaryDirectory() as cache:
        source = open_source(settings.corpus, data if in_memory else None)
        corpus = encode_corpus(
            source, load_tokenizer(settings.tokenizer.name), settings, Folder.at(cache), warn=warn
        )
        words = corpus.words()
        return [
            sorted([words[i] for i in line] for is_word, line in groupby(ids, lambda i: i >= 0) if is_word)
            for ids in (corpus.ids(), corpus.heldout_ids())
        ]


def advice_on(data, pattern="", **options):
    """The settings that the error for this input suggests, as options. Of two values, the first is taken."""
    with pytest.raises(CorpusError, match=pattern or None) as caught:
        sequences(data, **options)
    found = re.findall(r"corpus\.(\w+)=('[^']*'|[^\s,]*\w)", str(caught.value))
    values = {"true": True, "false": False}
    return {key: values.get(value, value.strip("'")) for key, value in reversed(found)}

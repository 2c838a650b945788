import json
import tempfile
from collections import Counter

import numpy as np
import pytest
from gensim.models.phrases import Phrases
from hypothesis import given, settings
from hypothesis import strategies as st

import w2v
from w2v.config.settings import Settings
from w2v.corpus import buckets, scan
from w2v.corpus.encoding import corpus_key, encode_corpus
from w2v.corpus.sources.memory import MemorySource
from w2v.corpus.tokenizers import Tokenizer
from w2v.io.folder import Folder


def sentences(seed, count=1200):
    random = np.random.default_rng(seed)
    units = [["new", "york"], ["new", "york", "times"], ["ha", "ha", "ha"], *([f"w{i}"] for i in range(400))]
    chances = 1 / (10 + np.arange(len(units)))
    picks = random.choice(len(units), (count, 6), p=chances / chances.sum())
    return [[word for unit in line[: random.integers(7)] for word in units[unit]] for line in picks]


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from([0.5, 2.0, 10.0, 1e9]), st.integers(1, 6), st.integers(1, 2))
def test_the_joined_corpus_is_gensims(seed, threshold, min_count, passes):
    original = expected = sentences(seed)
    for _ in range(passes):
        expected = list(Phrases(expected, min_count, threshold)[expected])
    phrases = {"passes": passes, "threshold": threshold, "min_count": min_count}
    own = Settings.from_dict({"phrases": phrases, "vocab": {"min_count": 0}})
    with tempfile.TemporaryDirectory() as cache, pytest.MonkeyPatch.context() as patch:
        patch.setattr(scan, "PART_TOKENS", 500)
        patch.setattr(buckets, "ROWS_AT_ONCE", 1000)
        corpus = encode_corpus(MemorySource(original), Tokenizer(), own, Folder.at(cache))
        words, ids = [*corpus.words(), "\n"], corpus.ids()
        assert dict(zip(words, corpus.counts(), strict=False)) == Counter(
            w for line in expected for w in line
        )
    assert [words[i] for i in ids] == [word for line in expected if line for word in (*line, "\n")]
    assert list(map(corpus.tokenizer.joined, original)) == expected
    assert corpus.tokens == sum(map(len, expected))


def test_the_model_keeps_its_phrases_for_queries_and_for_more_training(tmp_path):
    texts = [" ".join(line).title() for line in sentences(0)]
    w2v.train(texts, phrases=2, threshold=5, dim=16, holdout=0.1).save(tmp_path / "model")
    model = w2v.load(tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["format_version"] == 3
    assert np.array_equal(model.wv["New York"], model.wv["new_york"])
    assert model.wv.tokens("The New York Times") == ["the", "new_york_times"]
    more = w2v.train(texts, init=model)
    assert more.wv.get_vecattr("New York", "count") > 1.9 * model.wv.get_vecattr("New York", "count")


def test_phrases_enter_the_caches_key_only_when_used():
    source = MemorySource([])
    changes = [
        {},
        {"phrases.threshold": 3},
        {"phrases.passes": 1},
        {"phrases.passes": 1, "phrases.threshold": 3},
    ]
    keys = [corpus_key(source, Tokenizer(), Settings().changed(own)) for own in changes]
    assert keys[0] == keys[1] and len(set(keys)) == 3

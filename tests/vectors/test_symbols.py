import json
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v.cli import main
from w2v.corpus.tokenizers import Tokenizer
from w2v.evaluation.space import MISSING, Space
from w2v.tables.ngrams import Ngrams
from w2v.vectors.keys import UnknownWordError, close_spellings
from w2v.vectors.model import Model
from w2v.vectors.subwords import Subwords

WORDS = ["c", "5", "net", "king", "\ufe0f", "new", "york", "new_york", "1_1", "한국"]
PHRASES = [[("new", "york"), ("1", "1")]]
LOSSY = ["C++", "C#", "-5", "$5", "5%", ".5", ".NET", "#king", "❤️", "king👑", "(C++),", "new+york", "1-1"]
MARKS = "a" + "\u0301\u0316" * 20_000


def model_of(words, tokenizer):
    W = np.random.default_rng(0).standard_normal((len(words), 8), np.float32)
    return Model(words, np.ones(len(words), np.int64), W, None, tokenizer)


@pytest.fixture
def model():
    return model_of(WORDS, Tokenizer("words", version=2, phrases=PHRASES))


@pytest.fixture
def with_ngrams(model):
    table = np.random.default_rng(1).standard_normal((1000, 8), np.float32)
    return replace(model, subwords=Subwords(Ngrams(3, 4, 1000, jamo=True), table))


@pytest.mark.parametrize("typed", LOSSY)
def test_a_query_that_would_lose_a_symbol_is_unknown(model, typed):
    assert typed not in model.wv and not model.wv.has_vector_for(typed)
    assert not model.wv.get_mean_vector(typed).any()
    assert Space(model, ["W"], False).rows([typed]).tolist() == [MISSING]
    with pytest.raises(UnknownWordError):
        model.wv.most_similar(typed)


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        *[(typed, "king") for typed in ("King,", '"king"', "(king).", "¿King?", "«king»…", "ki\xadng")],
        *[(typed, "new_york") for typed in ("New York!", "New-York", "New_York", "New, York")],
        ("5.", "5"),
        ("\ufe0f", "\ufe0f"),
    ],
)
def test_case_and_sentence_punctuation_may_be_lost(model, typed, key):
    assert model.words[model.wv.get_index(typed)] == key


@given(
    st.characters(categories=["S", "Cn", "Co"]),
    st.sampled_from(["{}king", "king{}", "{}\ufe0f", "new{}york"]),
)
def test_no_symbol_is_dropped_from_a_query(symbol, pattern):
    assert pattern.format(symbol) not in model_of(WORDS, Tokenizer("words", phrases=PHRASES)).wv


def test_an_emoji_in_a_text_is_not_its_variation_selector(model):
    assert model.wv.tokens("King ❤️") == ["king"]


def test_ngrams_compose_a_query_with_its_symbols(with_ngrams):
    vectors = with_ngrams.wv
    for found in (vectors["C++,"], vectors.get_mean_vector("C++", pre_normalize=False)):
        np.testing.assert_allclose(found, with_ngrams.subwords.vector("c++"))
    assert vectors.similarity("C++", "C#") < 0.9


def test_a_cased_model_keeps_the_case_too():
    assert model_of(["C"], Tokenizer("cased")).wv.tokens("C++,") == ["C++"]


def test_korean_morphemes_do_not_hide_a_symbol():
    pytest.importorskip("kiwipiepy")
    vectors = model_of(["c", "한국", "은", "3.14"], Tokenizer("korean")).wv
    assert all(map(vectors.has_vector_for, ["한국은?", "“한국”", "3.14,", "C"]))
    assert not any(map(vectors.has_vector_for, ["C++", "한국😀", "C++은", "-3.14"]))


@pytest.mark.parametrize("unknown", ["[UNK]", None])
def test_a_huggingface_tokenizer_does_not_hide_what_it_does_not_know(unknown):
    pytest.importorskip("tokenizers")
    words = ["[UNK]", "a", "+"]
    bpe = {
        "type": "BPE",
        "vocab": {word: i for i, word in enumerate(words)},
        "merges": [],
        "unk_token": unknown,
    }
    definition = {"version": "1.0", "added_tokens": [], "normalizer": {"type": "Lowercase"}, "model": bpe}
    vectors = model_of(words, Tokenizer("huggingface", json.dumps(definition))).wv
    assert "A" in vectors and "[UNK]" in vectors
    assert not any(typed in vectors for typed in ("😀", "a😀", "한"))


def test_the_command_refuses_a_word_and_says_how_it_cut_a_text(model, tmp_path, capsys):
    model.save(tmp_path)
    for command in (["similarity", "C++", "C#"], ["vector", "--", "-5"], ["similar", "❤️"]):
        assert main([command[0], str(tmp_path), *command[1:]]) == 2
        assert "not in the vocabulary" in capsys.readouterr().err
    assert main(["vector", str(tmp_path), "King C++"]) == 0
    assert "symbols of 'C++'. The text is looked up as 'king', 'c'" in capsys.readouterr().err
    assert main(["vector", str(tmp_path), "c+5"]) == 0
    assert "looked up as 'c', '5'" in capsys.readouterr().err


def test_a_long_run_of_marks_is_never_normalized(model, with_ngrams, monkeypatch):
    normalize = unicodedata.normalize

    def short_only(form, text):
        assert len(text) < 2000
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", short_only)
    for vectors in (model.wv, with_ngrams.wv):
        with pytest.raises(UnknownWordError) as caught:
            vectors[MARKS]
        assert len(str(caught.value)) < 500
        assert vectors.tokens(f"King {MARKS} c") == ["king", "c"]
    assert close_spellings("kimg", [MARKS, "king"]) == ["king"]
    assert MARKS in model_of([MARKS], Tokenizer()).wv

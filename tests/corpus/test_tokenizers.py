import itertools
import json
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import w2v
from w2v.corpus.tokenizers import Tokenizer, load_tokenizer
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError, FormatError, SettingsError

TEXT = st.text(st.one_of(st.sampled_from("aB1 \n\r.Σ\u0301\u2029한\U0001d400"), st.characters(codec="utf-8")))


def lines_of(tokens):
    words = tokens.words.to_pylist()
    runs = itertools.groupby(tokens.ids.tolist(), lambda i: i >= 0)
    return [[words[i] for i in run] for is_word, run in runs if is_word]


@given(TEXT)
def test_words_are_lowered_runs_of_letters_marks_and_digits(text):
    text = "".join(c for c in text if unicodedata.category(c) != "Cf")
    expected = []
    for line in re.split("[\r\n]", unicodedata.normalize("NFC", text)):
        runs = itertools.groupby(line, lambda c: unicodedata.category(c)[0] in "LMN")
        expected.append(
            [unicodedata.normalize("NFC", "".join(run).lower()) for inside, run in runs if inside]
        )
    assert lines_of(Tokenizer().tokenize(text)) == [line for line in expected if line]


@pytest.mark.parametrize(
    ("text", "words", "in_version_1"),
    [
        ("Co\u00adoperate", ["cooperate"], ["co", "operate"]),
        ("می\u200cخواهم", ["می\u200cخواهم"], ["می", "خواهم"]),
        ("\u200ca\u200d \u200f \u200d b\u2060c", ["a", "bc"], ["a", "b", "c"]),
        ("a\u200bb\ufeffc", ["a", "b", "c"], ["a", "b", "c"]),
        ("\u00ad", [], []),
    ],
)
def test_invisible_characters_do_not_split_a_word(text, words, in_version_1):
    assert Tokenizer().split(text) == words
    assert Tokenizer(version=1).split(text) == in_version_1


@pytest.mark.parametrize(("version", "known"), [(1, False), (2, True)])
def test_a_saved_model_keeps_its_word_rules(version, known, tmp_path):
    W = np.eye(2, dtype=np.float32)
    w2v.Model(["cooperate", "co"], np.array([2, 1]), W, None, Tokenizer(version=version), {}).save(tmp_path)
    keys = w2v.load(tmp_path).keys
    assert (keys.find("Co\u00adoperate") == 0) == known and keys.find("CO") == 1


@given(TEXT)
def test_whitespace_keeps_tokens_as_written(text):
    assert Tokenizer("whitespace").split(text) == text.replace("\ufeff", " ").split()


@pytest.mark.parametrize("word", ["किताब", "ภาษา", "한국어", "café", "가나다" * 11])
def test_marks_stay_and_nfd_is_nfc(word):
    assert Tokenizer().split(f"({unicodedata.normalize('NFD', word)}), {word}.") == [word, word]


def test_lists_skip_nulls_and_keep_odd_keys():
    rows = pa.array([["skipped"], ["new york", None, "", "a\nb"], None, [], ["A"]])[1:]
    assert lines_of(Tokens.from_lists(rows)) == [["new york", "a\nb"], ["A"]]


def test_korean_morphemes():
    tokens = load_tokenizer("korean").tokenize("학생이 학교에 갔다.\r\nSeoul은 크다!")
    first, second = lines_of(tokens)
    assert first[:4] == ["학생", "이", "학교", "에"] and "." not in first
    assert second[0] == "seoul"


def test_a_huggingface_tokenizer_without_its_truncation_and_padding(tmp_path):
    model = {
        "type": "WordPiece",
        "vocab": {"[UNK]": 0, "play": 1, "##ing": 2, "we": 3, "[PAD]": 4},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    padding = {
        "strategy": "BatchLongest",
        "direction": "Right",
        "pad_id": 4,
        "pad_type_id": 0,
        "pad_token": "[PAD]",
    }
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "padding": padding,
        "pre_tokenizer": {"type": "Whitespace"},
        "model": model,
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
    tokens = load_tokenizer("huggingface", str(tmp_path)).tokenize("we playing\nplay chess")
    assert lines_of(tokens) == [["we", "play", "##ing"], ["play", "[UNK]"]]
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(SettingsError, match=r"tokenizer\.path"):
        load_tokenizer("huggingface", str(tmp_path))


def test_a_saved_tokenizer_of_a_newer_format_names_the_remedy():
    with pytest.raises(FormatError, match="pip install --upgrade tokenizers"):
        Tokenizer("huggingface", json.dumps({"version": "9.0"})).split("we")


UNSPACED = {
    "我们今天在北京学习自然语言处理。他们明天去上海参加会议。": "北京",
    "私は昨日東京へ行きました。明日は大阪で友達と会います。": "東京",
    "ฉันชอบกินข้าวผัดกับไข่ดาวทุกวัน วันนี้อากาศดีมากเราจะไปทะเล": "ทะเล",
}


@pytest.mark.parametrize(("text", "word"), UNSPACED.items(), ids=["zh", "ja", "th"])
def test_a_script_without_spaces_is_refused_and_the_advice_works(text, word, tmp_path):
    with pytest.raises(CorpusError, match="tokenizer=icu"):
        w2v.train([text] * 20)
    w2v.train([f"{text} Hello"] * 20, tokenizer="icu", dim=4).save(tmp_path / "model")
    model = w2v.load(tmp_path / "model")
    assert {word, "hello"} <= set(model.words) and word in model.keys.tokens(text)
    already_cut = " ".join(Tokenizer("icu").split(text))
    assert word in w2v.train([already_cut] * 20, dim=4).words


def test_a_quotation_in_such_a_script_is_no_error():
    assert "motto" in w2v.train(["the motto of the old school " * 20 + "自强不息厚德载物"] * 5, dim=4).words


def test_the_marks_of_an_emoji_are_no_words():
    text = "❤\ufe0f ❤\ufe0flove #\ufe0f\u20e3 🏳\ufe0f\u200d⚧\ufe0f 葛\U000e0100 cafe\u0301 हिन्दी"
    assert Tokenizer().split(text) == ["love", "葛", "café", "हिन्दी"]
    assert Tokenizer(version=2).split("❤\ufe0f") == ["\ufe0f"]


def test_the_capitalized_keys_of_a_vector_file_train(tmp_path):
    (tmp_path / "v.txt").write_text("3 2\nParis 0.1 0.2\nFrance 0.3 0.1\nin 0.2 0.2\n")
    model = w2v.train(["Paris, in France."] * 200, init=tmp_path / "v.txt")
    assert model.words == ["Paris", "France", "in"] and model.counts.tolist() == [200] * 3
    assert not np.allclose(model.W[0], [0.1, 0.2])


def test_korean_can_keep_parts_of_speech_or_only_content_words(tmp_path):
    texts = ["친구가 학교에 간다", "비가 오면 친구가 집에 간다"] * 20
    w2v.train(texts, tokenizer="korean", tags=True, dim=4).save(tmp_path)
    model = w2v.load(tmp_path)
    assert {"가/JKS", "가/VV", "학교/NNG"} <= set(model.words) and "가" not in model.words
    assert (
        model.words[model.wv.get_index("가")] == "가/JKS" and "학교" in model.wv and "가/NNG" not in model.wv
    )
    assert w2v.train(texts, init=model).words == model.words
    with pytest.raises(SettingsError, match=r"tokenizer\.tags=True"):
        w2v.train(texts, init=model, tags=False)
    content = w2v.train(texts, tokenizer="korean", content_only=True, dim=4)
    assert set(content.words) == {"친구", "학교", "가", "비", "오", "집"}
    assert content.counts[content.words.index("가")] == 40

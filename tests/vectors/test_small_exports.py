"""Small exports, and the folder for model2vec and sentence-transformers."""

from dataclasses import replace

import numpy as np
import pytest

import w2v
from w2v.cli import main
from w2v.corpus.tokenizers import Tokenizer
from w2v.vectors.formats import write_vectors
from w2v.vectors.strategies import unit

WORDS = ["the", "new", "york", "new_york", "café", "οδος", "서울", "cooperate", "King", "king", "[UNK]", "7"]
TEXTS = [
    "The KING, the King!",
    "New  York's cafe\u0301; new\nyork",
    "ΟΔΟΣ 서울 zebra 7",
    "co\u00adoperate new " * 400 + "king " * 900,
    "[UNK] the",
]
pytestmark = pytest.mark.filterwarnings("ignore:the folder differs")


@pytest.fixture(scope="module")
def model():
    W, V = np.random.default_rng(0).normal(0.3, 1, (2, len(WORDS), 8)).astype(np.float32)
    return w2v.Model(WORDS, 100_000 // np.arange(1, len(WORDS) + 1) ** 3, W, V, Tokenizer())


def in_both_libraries(folder, texts):
    from model2vec import StaticModel
    from sentence_transformers import SentenceTransformer

    models = StaticModel.from_pretrained(folder), SentenceTransformer(str(folder), device="cpu")
    return [unit(model.encode(texts).astype(np.float32)) for model in models]


def word_pieces():
    from tokenizers import Tokenizer as Library
    from tokenizers import models, pre_tokenizers

    library = Library(
        models.WordLevel({word: i for i, word in enumerate(["<unk>", "unused", *WORDS[::-1]])}, "<unk>")
    )
    library.pre_tokenizer = pre_tokenizers.Whitespace()
    library.enable_truncation(2)
    return Tokenizer("huggingface", library.to_str())


@pytest.mark.parametrize(
    ("tokenizer", "options"),
    [
        (Tokenizer, {}),
        (Tokenizer, {"dtype": "float16", "pooling": "sif"}),
        (lambda: Tokenizer("cased"), {"dtype": "int8", "pooling": "mean"}),
        (lambda: Tokenizer("whitespace"), {}),
        (lambda: Tokenizer(phrases=[[("new", "york")]]), {}),
        (word_pieces, {"dtype": "int8"}),
    ],
    ids=["words", "float16", "cased", "whitespace", "phrases", "huggingface"],
)
def test_both_libraries_give_our_vectors(tokenizer, options, model, tmp_path):
    vectors = replace(model, tokenizer=tokenizer()).vectors("concat")
    write_vectors(vectors, tmp_path / "out", "model2vec", **options)
    for *found, empty in in_both_libraries(tmp_path / "out", [*TEXTS, ""]):
        assert not empty.any()
        assert (found * vectors.encode(TEXTS, options.get("pooling"))).sum(1).min() > 0.999


def test_a_limited_folder_keeps_the_rows_of_the_whole_and_says_what_it_is(model, tmp_path, capsys):
    scores = {"W": {"text_accuracy": 0.5}, "V sif": {"text_accuracy": 0.75}, "TF-IDF": {"text_accuracy": 0.8}}
    info = {
        "strategy": "V",
        "pooling": "sif",
        "reported_on_texts": scores,
        "corpus": "/home/secret",
        "settings": {"model": {"dim": 8}},
    }
    korean = replace(model, info=info, tokenizer=Tokenizer("korean"))
    korean.save(tmp_path / "model")
    arguments = [
        "export",
        str(tmp_path / "model"),
        str(tmp_path / "out"),
        "--format",
        "model2vec",
        "--limit",
        "3",
    ]
    with pytest.warns(match="cannot hold the korean tokenizer"):
        write_vectors(korean.wv, tmp_path / "out", "model2vec")
    assert main(arguments) == 0 and "Wrote 3 vectors" in capsys.readouterr().out
    for found in in_both_libraries(tmp_path / "out", ["the york king"]):
        assert found[0] @ korean.encode([["the", "york"]])[0] > 0.999
    card = (tmp_path / "out/README.md").read_text(encoding="utf-8")
    assert (
        "| text_accuracy | 0.750 | 0.800 |" in card
        and "| model.dim | 8 |" in card
        and "| pooling | sif |" in card
    )
    assert "korean tokenizer" in card and "before it was made smaller" in card and "secret" not in card


@pytest.mark.parametrize("name", ["v.parquet", "v.txt", "v.glove"])
def test_each_smaller_type_gives_a_smaller_file_of_the_same_vectors(name, tmp_path):
    matrix = (
        np.random.default_rng(0).standard_normal((500, 64), np.float32) * np.arange(1, 501)[:, None] / 100
    )
    vectors, sizes = w2v.Vectors([f"w{number}" for number in range(500)], matrix), []
    for dtype in ("float32", "float16", "int8"):
        write_vectors(vectors, tmp_path / name, dtype=dtype, limit=400)
        errors = w2v.load_vectors(tmp_path / name).matrix - matrix[:400]
        assert (np.linalg.norm(errors, axis=1) < 0.015 * np.linalg.norm(matrix[:400], axis=1)).all()
        sizes.append((tmp_path / name).stat().st_size)
    assert sizes[0] > 1.1 * sizes[1] > 1.2 * sizes[2]
    with pytest.raises(w2v.W2VError, match="only float32"):
        write_vectors(vectors, tmp_path / "v.bin", dtype="int8")


def test_pruned_vectors_keep_their_tokenizer(model, tmp_path):
    pruned = replace(model, tokenizer=Tokenizer(phrases=[[("new", "york")]])).wv.pruned(5)
    write_vectors(pruned, tmp_path / "v.parquet")
    w2v.Model.from_vectors(pruned).save(tmp_path / "model")
    for vectors in (pruned, w2v.load_vectors(tmp_path / "v.parquet"), w2v.load(tmp_path / "model").wv):
        assert len(vectors) == 5 and vectors.get_index("New York") == 3
    assert pruned.pruned(3).tokens("New York") == ["new", "york"]


def test_a_run_is_exported_with_only_its_first_keys(model, tmp_path, capsys):
    model.save(tmp_path / "model")
    assert main(["export", str(tmp_path / "model"), str(tmp_path / "small.bin"), "--limit", "3"]) == 0
    assert w2v.load_vectors(tmp_path / "small.bin").words == model.words[:3]
    assert "--limit" not in capsys.readouterr().err

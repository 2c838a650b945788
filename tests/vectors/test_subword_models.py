import gzip
import shutil
import subprocess
import tracemalloc
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pytest
from gensim.models.fasttext import load_facebook_vectors
from gensim.test.utils import datapath

import w2v
from w2v.cli import main
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity
from w2v.tables.ngrams import Composition, Ngrams
from w2v.vectors.formats import write_vectors
from w2v.vectors.subwords import Subwords

WORDS, UNSEEN = (
    ["cat", "cats", "dog", "대한민국", "춥", "덥", "다", "었"],
    ["catlike", "대한민국에서부터", "zzz", "é"],
)
needs_fasttext = pytest.mark.skipif(not shutil.which("fasttext"), reason="needs the fastText program")


def model_with(ngrams=None, tokenizer="words"):
    def table(rows):
        return random.standard_normal((rows, 8), np.float32)

    random, subwords = np.random.default_rng(0), None
    if ngrams:
        buckets = Composition.of(*ngrams.hashed(WORDS)).buckets
        subwords = Subwords(ngrams, table(len(buckets)), buckets)
    return w2v.Model(WORDS, np.arange(8, 0, -1), table(8), table(8), Tokenizer(tokenizer), {}, subwords)


@pytest.mark.parametrize(
    "name",
    [
        "crime-and-punishment",
        "lee_fasttext",
        "lee_fasttext_new",
        "non_ascii_fasttext",
        "cp852_fasttext",
        "toy-model",
        "toy-model-pretrained",
    ],
)
def test_fasttexts_files_give_gensims_vectors(name, tmp_path):
    encoding = "cp852" if "cp852" in name else "utf-8"
    theirs = load_facebook_vectors(datapath(f"{name}.bin"), encoding)
    (tmp_path / "m.bin.gz").write_bytes(gzip.compress(Path(datapath(f"{name}.bin")).read_bytes(), 1))
    for path in (datapath(f"{name}.bin"), tmp_path / "m.bin.gz"):
        ours = w2v.load_vectors(path, encoding=encoding)
        assert ours.words == theirs.index_to_key and "catlike" not in ours
        asked = [*ours.words, *UNSEEN, "Хозяйка", "two words"]
        if encoding != "utf-8":  # gensim hashes UTF-8, though the model was trained on other bytes
            asked = list(filter(str.isascii, asked))
        np.testing.assert_allclose(ours[asked], theirs[asked], atol=1e-5)
    few = w2v.load_vectors(path, encoding=encoding, limit=3)
    assert len(few) == 3 and np.array_equal(few["catlike"], ours["catlike"])


def test_classifiers_and_cut_files_get_a_clear_answer(tmp_path):
    with pytest.raises(FormatError, match="supervised fastText model"):
        w2v.load_vectors(datapath("pang_lee_polarity_fasttext.bin"))
    whole = Path(datapath("toy-model.bin")).read_bytes()
    for size in (6, 70, 120, 2000):
        (tmp_path / "cut.bin").write_bytes(whole[:size])
        with pytest.raises(FormatError, match="cut off"):
            w2v.load_vectors(tmp_path / "cut.bin")


@needs_fasttext
def test_a_quantized_model_is_named(tmp_path):
    (tmp_path / "t").write_text("".join(f"__label__{i % 2} a{i} b{i}\n" for i in range(300)))
    for command in ("supervised", "quantize"):
        subprocess.run(
            ["fasttext", command, "-input", "t", "-output", "m", "-dim", "4", "-thread", "1"],
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
    with pytest.raises(FormatError, match="quantized fastText model"):
        w2v.load_vectors(tmp_path / "m.ftz")


@needs_fasttext
@pytest.mark.parametrize(
    ("ngrams", "strategy"),
    [(Ngrams(3, 6, 5000), "W"), (Ngrams(1, 3, 50, True), "concat"), (None, "mean")],
    ids=str,
)
def test_fasttext_and_gensim_compose_our_vectors_from_our_export(ngrams, strategy, tmp_path):
    ours, file = model_with(ngrams).vectors(strategy, center=strategy == "concat"), tmp_path / "model.bin"
    with warnings.catch_warnings(record=True) as said:
        write_vectors(ours, file, "fasttext")
    asked = WORDS + UNSEEN * bool(ngrams)
    apart = bool(ngrams and ngrams.jamo)
    assert apart == any("NFD" in str(warning.message) for warning in said)
    typed = [unicodedata.normalize("NFD", w) if apart and w == UNSEEN[1] else w for w in asked]
    printed = subprocess.run(
        ["fasttext", "print-word-vectors", file],
        input="\n".join(typed),
        capture_output=True,
        text=True,
        check=True,
    )
    found = np.array([line.split()[1:] for line in printed.stdout.splitlines()], float)
    for vectors in (found, load_facebook_vectors(str(file))[typed], w2v.load_vectors(file)[asked]):
        np.testing.assert_allclose(vectors, ours[asked], atol=2e-4)


def test_the_table_is_held_once(tmp_path):
    write_vectors(model_with(Ngrams(3, 6, 1_000_000)).wv, tmp_path / "model.bin", "fasttext")
    tracemalloc.start()
    w2v.load_vectors(tmp_path / "model.bin")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 32e6 < peak < 40e6


def test_each_strategy_says_what_an_unseen_word_is(tmp_path, capsys):
    model_with(Ngrams(3, 6, 5000)).save(tmp_path / "model")
    model = w2v.load(tmp_path / "model")
    own = model.wv["catlike"]
    assert own.any() and "catlike" not in model.wv and model.wv.has_vector_for("catlike")
    np.testing.assert_allclose(model.vectors("concat")["Catlike"], [*own, *[0] * 8])
    np.testing.assert_allclose(
        model.vectors("mean", True)["catlike"], (own - (model.W + model.V).mean(0)) / 2, atol=1e-6
    )
    np.testing.assert_allclose(
        model.wv.get_mean_vector("dog catlike", pre_normalize=False), (own + model.W[2]) / 2, atol=1e-6
    )
    with pytest.raises(KeyError, match="strategy V cannot compose"):
        model.vectors("V")["catlike"]
    assert main(["similar", str(tmp_path / "model"), "catlike"]) == 0
    assert "composed from its parts" in capsys.readouterr().err


def test_benchmarks_tell_known_words_from_composed_ones():
    pairs = [("cat", "dog"), ("cats", "dog"), ("cat", "cats"), ("catlike", "cat")]
    benchmark, model = Similarity("s", pairs, np.arange(4.0)), model_with(Ngrams(3, 6, 5000))
    found = evaluate(model, [benchmark])
    assert (found.coverage["s"], found.composed["s"]) == (0.75, 0.25)
    assert found.outcomes["s"].values["mean"][3] == pytest.approx(
        model.vectors("mean").similarity(*pairs[3]), abs=1e-6
    )
    assert evaluate(model_with(), [benchmark]).composed["s"] == 0


def test_a_word_that_is_cut_into_morphemes_is_their_mean():
    pytest.importorskip("kiwipiepy")
    model = model_with(tokenizer="korean")
    np.testing.assert_allclose(model.vectors("V")["춥다"], model.V[[4, 6]].mean(0))
    assert "춥다" not in model.wv and not model.wv.has_vector_for("먹다")
    model.W[:] = np.eye(8)
    found = evaluate(
        model, [Analogies("a", [("춥다", "추웠다", "덥다", "더웠다")], ["tense"])], strategies=["W"]
    )
    assert (found.on_composed.scores["W"]["a"], found.coverage["a"], found.composed["a"]) == (1, 0, 1)

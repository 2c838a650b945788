import shutil
import subprocess

import numpy as np
import pytest
from gensim.models import KeyedVectors

from w2v import Model, load, load_vectors, train
from w2v.vectors.formats import write_vectors

FILES = [("v.bin", True, True), ("v.txt", False, True), ("v.glove", False, False), ("v.bin.gz", True, True)]

needs_fasttext = pytest.mark.skipif(not shutil.which("fasttext"), reason="fasttext is not installed")


@pytest.mark.parametrize(("name", "binary", "header"), FILES)
def test_gensim_reads_our_files(vectors, tmp_path, name, binary, header):
    vectors.save_word2vec_format(tmp_path / name, binary=binary, write_header=header)
    theirs = KeyedVectors.load_word2vec_format(str(tmp_path / name), binary=binary, no_header=not header)
    assert theirs.index_to_key == vectors.words
    np.testing.assert_array_equal(theirs.vectors, vectors.matrix)
    assert [word for word, _ in theirs.most_similar("king")] == [
        word for word, _ in vectors.most_similar("king")
    ]


@pytest.mark.parametrize(("name", "binary", "header"), FILES)
def test_we_read_gensims_files(vectors, tmp_path, name, binary, header):
    vectors.to_gensim().save_word2vec_format(str(tmp_path / name), binary=binary, write_header=header)
    ours = load_vectors(tmp_path / name)
    assert ours.words == vectors.words
    np.testing.assert_array_equal(ours.matrix, vectors.matrix)


def fasttext(*arguments, words=()):
    command = ["fasttext", *map(str, arguments)]
    text = "\n".join(words) + "\n"
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout.decode()


def printed_vectors(model, words):
    lines = fasttext("print-word-vectors", model, words=words).split("\n")[: len(words)]
    return np.array([line.rstrip(" ").split(" ")[1:] for line in lines], np.float32)


SMALL = ["-dim", 12, "-minCount", 1, "-maxn", 0, "-bucket", 0, "-thread", 1, "-epoch", 1]


@needs_fasttext
def test_we_read_fasttexts_files(tmp_path):
    (tmp_path / "corpus").write_text("the king 서울 a\u00a0b \u2009 café\n" * 50, encoding="utf-8")
    fasttext("skipgram", "-input", tmp_path / "corpus", "-output", tmp_path / "ft", *SMALL)
    ours = load_vectors(tmp_path / "ft.vec")
    assert set(ours.words) == {"the", "king", "서울", "a\u00a0b", "\u2009", "café", "</s>"}
    np.testing.assert_allclose(ours.matrix, printed_vectors(tmp_path / "ft.bin", ours.words), rtol=1e-4)
    words = [word for word in ours.words if word != "</s>"]
    np.testing.assert_allclose(load_vectors(tmp_path / "ft.bin")[words], ours[words], rtol=1e-4)


@needs_fasttext
def test_fasttext_reads_our_files(vectors, tmp_path):
    write_vectors(vectors, tmp_path / "ours.vec")
    (tmp_path / "corpus").write_text("__label__a the king\n__label__b the queen\n")
    start = ["-pretrainedVectors", tmp_path / "ours.vec", "-lr", 0]
    fasttext("supervised", "-input", tmp_path / "corpus", "-output", tmp_path / "ft", *start, *SMALL)
    np.testing.assert_allclose(printed_vectors(tmp_path / "ft.bin", vectors.words), vectors.matrix, rtol=1e-4)


@needs_fasttext
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_fasttext_model_has_its_own_vectors_whatever_its_text_held(encoding, tmp_path):
    (tmp_path / "corpus").write_text("__label__x the café señor £5 naïve\n" * 50, encoding=encoding)
    sizes = ["-dim", 12, "-minCount", 1, "-bucket", 5000, "-thread", 1, "-epoch", 1]
    fasttext("skipgram", "-input", tmp_path / "corpus", "-output", tmp_path / "ft", *sizes)
    asked = ["the", "café", "señor", "£5", "cafés", "año"]
    command = ["fasttext", "print-word-vectors", tmp_path / "ft.bin"]
    printed = subprocess.run(command, input=" ".join(asked).encode(encoding), capture_output=True, check=True)
    expected = np.array([line.split()[1:] for line in printed.stdout.splitlines()], np.float32)

    ours = load_vectors(tmp_path / "ft.bin", encoding=encoding)
    assert set(ours.words) == {"the", "café", "señor", "£5", "naïve", "</s>"}
    Model.from_vectors(ours).save(tmp_path / "model")
    continued = train([["the", "cafés", "dog"]] * 200, init=tmp_path / "model", freeze=True, epochs=1)
    np.testing.assert_allclose(continued.wv["año"], expected[-1], atol=1e-5)
    for vectors in (ours, load(tmp_path / "model").wv):
        np.testing.assert_allclose(vectors[asked], expected, atol=1e-5)
    escaped = load_vectors(tmp_path / "ft.bin", unicode_errors="backslashreplace")
    assert np.array_equal(escaped.matrix, ours.matrix)

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import w2v
from w2v.cli import main
from w2v.errors import FormatError
from w2v.vectors.formats import write_vectors

OUTPUTS = [
    "export run out.bin",
    "export run out.txt",
    "export run out.glove",
    "export run out.vec.gz",
    "export run out.bin.zip",
    "export run out.parquet",
    "export run out.ft --format fasttext",
    "neighbors run out.csv",
    "neighbors run out.csv.gz",
    "neighbors run out.parquet",
]
USERS_FILES = [
    b"user,item\n1,2\n",
    b"the king of france\n",
    b"3 1\n5 2\n7 4\n",  # edges, whose first line could be a header
    b"1 2 0.5\n1 3 0.25\n",
    b"17 23 99\n4 8 15\n",
    b"2 2\nking 0.500000 0.250000 \nqueen 1.000000 0.100000 \n",  # the vectors of the original word2vec
    gzip.compress(b"the king of france\n"),
    b"\x1f\x8b damaged",
    b"\xff\x00",
]


@pytest.fixture(autouse=True)
def run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("run/model")


@pytest.mark.parametrize("command", OUTPUTS)
def test_a_users_file_is_replaced_only_by_force(command, capsys):
    arguments = command.split()
    output = Path(arguments[2])
    for content in USERS_FILES:
        output.write_bytes(content)
        assert main(arguments) == 2
        assert output.read_bytes() == content and "--force" in capsys.readouterr().err
    assert main([*arguments, "--force"]) == 0
    assert output.read_bytes() != content


@pytest.mark.parametrize("command", [*OUTPUTS, "export run out --format projector"])
def test_a_command_can_be_run_again(command):
    output = Path(command.split()[2])
    if "projector" in command:
        output.mkdir()
    else:
        output.touch()
    for options in ("", "", "--strategy concat"):
        assert main(f"{command} {options}".split()) == 0


@pytest.mark.parametrize("command", ["export", "neighbors"])
def test_the_refusal_comes_before_the_source_is_read(command, capsys):
    pq.write_table(pa.table({"word": ["a"], "vector": [[1.0]], "notes": ["mine"]}), "table.parquet")
    assert main([command, "nowhere", "table.parquet"]) == 2
    assert "not replaced" in capsys.readouterr().err


def test_one_kind_of_output_does_not_replace_another():
    assert main(["export", "run", "out.parquet"]) == main(["export", "run", "out.txt"]) == 0
    assert main(["neighbors", "run", "out.parquet"]) == 2
    assert main(["export", "run", "out.txt", "--format", "binary"]) == 2


def test_a_model_that_fasttext_trained_is_not_replaced(vectors):
    from gensim.models.fasttext import FastText, save_facebook_model

    save_facebook_model(FastText([["a", "b"]] * 5, vector_size=4, bucket=10), "theirs.bin")
    with pytest.raises(FormatError, match="not replaced"):
        write_vectors(vectors, "theirs.bin", "fasttext")


@pytest.mark.parametrize("name", ["tokenizer.json", "model.json", "vocabulary.json"])
def test_saving_leaves_another_tools_file(model, name):
    Path("theirs").mkdir()
    Path("theirs", name).write_text('{"version": "1.0"}')
    with pytest.raises(FormatError, match="force=True"):
        model.save("theirs")
    assert Path("theirs", name).read_text() == '{"version": "1.0"}'
    model.save("theirs", force=True)
    assert w2v.load("theirs").words == model.words


def test_saving_leaves_a_file_that_was_added_to_a_model(model):
    Path("run/model/tokenizer.json").write_text("{}")
    with pytest.raises(FormatError, match="not replaced"):
        model.save("run/model")
    Path("run/model/notes.txt").touch()
    with pytest.raises(FormatError, match=r"notes\.txt"):
        model.save("run/model", force=True)


def test_another_projectors_folder_is_not_replaced(vectors):
    Path("board").mkdir()
    Path("board/metadata.tsv").write_text("mine")
    with pytest.raises(FormatError, match="not replaced"):
        write_vectors(vectors, "board", "projector")


def test_gensims_method_overwrites_as_in_gensim(vectors):
    Path("out.txt").write_text("anything")
    vectors.save_word2vec_format("out.txt")
    assert w2v.load_vectors("out.txt").words == vectors.words


@pytest.mark.parametrize("format", ["binary", "text", "glove"])
@pytest.mark.parametrize("shape", [(20_000, 8), (9, 1 << 14)])
def test_a_large_export_is_recognized_by_its_start(format, shape):
    vectors = w2v.Vectors(list(map(str, range(shape[0]))), np.random.default_rng(0).normal(0, 1e-5, shape))
    for _ in range(2):
        write_vectors(vectors, "out", format)


@pytest.mark.parametrize("format", ["binary", "text", "glove", "parquet", "fasttext"])
@given(
    keys=st.lists(
        st.text(st.characters(exclude_categories=["Cs", "Cc", "Zs"]), min_size=1),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    matrix=arrays(np.float32, (3, 3), elements=st.floats(width=32)),
)
def test_any_export_is_recognized(tmp_path_factory, format, keys, matrix):
    matrix[0, 0] = 0.5
    file = tmp_path_factory.mktemp("export") / "out"
    for _ in range(2):
        write_vectors(w2v.Vectors(keys, matrix), file, format)

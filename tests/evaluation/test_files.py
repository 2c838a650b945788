import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from w2v.errors import FormatError
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.scores import evaluate

PAIRS = "cat\tdog\t7.5\n서울\t부산\t6\ncat\tcar\t1.25\n"
QUESTIONS = ": royal\nman king woman queen\n: 수도\n한국 서울 일본 도쿄\n"


@pytest.fixture
def read(tmp_path):
    def read(kind, content, **options):
        (tmp_path / "own.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_benchmarks(**{f"{kind}_files": [str(tmp_path / "own.txt")]}, builtin=False, **options)[0]

    return read


def test_the_builtin_benchmarks_are_whole(builtin):
    assert [benchmark.name for benchmark in builtin] == ["wordsim353", "simlex999", "analogy"]
    assert [len(benchmark.in_search) for benchmark in builtin] == [353, 999, 19544]
    assert len(set(builtin[2].categories)) == 14


@pytest.mark.parametrize(
    "content",
    [
        PAIRS,
        "\ufeff" + PAIRS.replace("\n", "\r\n"),
        PAIRS.replace("\n", "\r"),
        PAIRS.replace("\t", "  "),
        "# a comment\n\n" + PAIRS.replace("\t", " , ") + "\n\n",
        "Word 1,Word 2,Human (mean)\n" + PAIRS.replace("\t", ","),
        "sep=;\nMy pairs;;\n;;\n단어1;단어2;점수\n" + PAIRS.replace("\t", ";").replace(".", ",") + ";;\n",
        '"cat","dog","7.5"\n"서울","부산","6"\n"cat","car","1.25"',
        PAIRS.replace("\n", "\t\t\n"),
        "word1\tword2\tPOS\tSimLex999\tSD\ncat\tdog\tN\t7.5\t1\n서울\t부산\tN\t6\t2\ncat\tcar\tN\t1.25\t3\n",
        ",word1,word2,score\n0,cat,dog,7.5\n1,서울,부산,6\n2,cat,car,1.25\n",
        "word1,word2,score,1,2\n" + PAIRS.replace("\t", ",").replace("\n", ",4,5\n"),
        ",word1,word2,score\n0,cat,dog,7.5\n1,서울,부산,6\n2,,,\n3,cat,car,1.25\n4,,,\n",
        "Score,Word1,Word2\n7.5,cat,dog\n6,서울,부산\n1.25,cat,car\n",
    ],
)
def test_similarity_files_as_people_save_them(read, content):
    benchmark = read("similarity", content)
    assert benchmark.pairs == [("cat", "dog"), ("서울", "부산"), ("cat", "car")]
    assert benchmark.ratings.tolist() == [7.5, 6, 1.25]


@pytest.mark.parametrize(
    "content",
    [
        QUESTIONS,
        "\ufeff" + QUESTIONS.replace("\n", " \r\n"),
        ":royal\nman\tking\twoman\tqueen\n\n: 수도\n한국\t서울\t일본\t도쿄",
        "a;b;c;d\n: royal;;;\nman;king;woman;queen\n: 수도;;;\n한국;서울;일본;도쿄\n",
        "answer,word3,word2,word1,note,type\nqueen,woman,king,man,,royal\n도쿄,일본,서울,한국,x,수도\n",
        "a1 a2 b1 b2\n" + QUESTIONS,
        "Category,A,B,C,D\nroyal,man,king,woman,queen\n수도,한국,서울,일본,도쿄\n",
    ],
)
def test_analogy_files_as_people_save_them(read, content):
    benchmark = read("analogy", content)
    assert benchmark.questions == [("man", "king", "woman", "queen"), ("한국", "서울", "일본", "도쿄")]
    assert benchmark.categories == ["royal", "수도"]


def test_item_ids_and_hashtags_are_words(read):
    assert read("similarity", "100,200,1\n100,300,0\n").pairs == [("100", "200"), ("100", "300")]
    assert read("similarity", "#cat\t#dog\t1\n#comment\nc#\tjava\t2\n").pairs == [
        ("#cat", "#dog"),
        ("c#", "java"),
    ]
    assert len(read("analogy", "w1 w2 w3 w4\nw5 w6 w7 w8\n").questions) == 1
    assert len(read("analogy", "w1 w2 w3 w4\nw3 w4 w1 w2\n").questions) == 2
    assert len(read("analogy", "w1 w2 w7 w8\nw3 w4 w5 w6\n").questions) == 2


def test_case_and_unicode_form_do_not_matter(read, make_model):
    model = make_model(["cat", "dog", "car", "서울", "부산"], [[1, 0], [9, 1], [0, 1], [1, 1], [1, 2]])
    benchmark = read("similarity", unicodedata.normalize("NFD", PAIRS.upper()))
    assert evaluate(model, [benchmark]).scores["W"]["own"] == pytest.approx(1)


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8", "utf-16-le", "utf-16-be", "gb18030"])
def test_a_byte_order_mark_is_no_part_of_the_first_word(read, encoding):
    benchmark = read("similarity", ("\ufeff" + PAIRS).encode(encoding), encoding=encoding)
    assert benchmark.pairs[0] == ("cat", "dog")


def test_another_encoding_must_be_named(read):
    with pytest.raises(FormatError, match=r"own\.txt is not utf-8"):
        read("similarity", PAIRS.encode("cp949"))
    assert read("similarity", PAIRS.encode("cp949"), encoding="cp949").pairs[1] == ("서울", "부산")


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("similarity", "", "empty"),
        ("similarity", PAIRS + "a\tb\n", "line 4: expected two words and a rating"),
        ("similarity", PAIRS + "a\tb\tnan\n", "line 4"),
        ("similarity", "a\tb\t7.5.1\n" + PAIRS, "line 1"),
        ("similarity", "a\tb\t\n" + PAIRS, "line 1"),
        ("similarity", "a\tb\t#DIV/0!\n" + PAIRS, "line 1"),
        ("similarity", "word1\tword2\tscore\na\tb\thigh\n" + PAIRS, "line 2"),
        ("similarity", '"two\nlines"\tb\t1\n' + PAIRS, "line 1: a quotation mark"),
        ("similarity", "a,b,7,5\nc,d,1,5\n", "4 columns"),
        ("similarity", PAIRS + "a\tb\t1,250\n", "comma"),
        ("similarity", QUESTIONS, "line 1"),
        ("similarity", PAIRS.encode("utf-16-le"), "UTF-8"),
        ("analogy", PAIRS, "line 1: expected four words"),
        ("analogy", QUESTIONS + "a b c\n", "line 5"),
        ("analogy", ": nothing\n", "no analogy questions"),
    ],
)
def test_a_bad_file_names_the_cause(read, kind, content, message):
    with pytest.raises(FormatError, match=message):
        read(kind, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FormatError, match=r"nowhere\.tsv"):
        load_benchmarks([str(tmp_path / "nowhere.tsv")])


def test_names_are_safe_and_distinct(tmp_path):
    files = [
        tmp_path / name
        for name in ("my pairs (v2)+.tsv", "analogy.tsv", "analogy.csv", "한국어.tsv", "%.tsv")
    ]
    for file in files:
        file.write_text(PAIRS, encoding="utf-8")
    names = [benchmark.name for benchmark in load_benchmarks(files, builtin=False)]
    assert names == ["my_pairs_v2", "analogy_2", "analogy_3", "한국어", "benchmark"]


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    parts=st.lists(st.sampled_from([*'ab1.,;:#" \t\n\r', "a,b,1\n", "a b c d\n", "score", "word1", "type"]))
)
def test_any_text_loads_or_is_refused(tmp_path_factory, parts):
    file = tmp_path_factory.getbasetemp() / "fuzzed.txt"
    file.write_text("".join(parts))
    for files in (([file], []), ([], [file])):
        try:
            (benchmark,) = load_benchmarks(*files, builtin=False)
        except FormatError as error:
            assert "fuzzed.txt" in str(error)
        else:
            assert len(benchmark.in_search) and np.isfinite(getattr(benchmark, "ratings", 0)).all()

import inspect
import pickle
import unicodedata

import numpy as np
import pytest
from gensim.models import KeyedVectors
from hypothesis import example, given, settings
from hypothesis import strategies as st

from w2v import Vectors, W2VError
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import SettingsError
from w2v.vectors.keys import Keys
from w2v.vectors.neighbors import write_neighbors

VECTOR = np.linspace(-1, 1, 12, dtype=np.float32)

CALLS = [
    ("most_similar", ("king",), {}),
    ("most_similar", (["king", "woman"], ["man"]), {"topn": 5}),
    ("most_similar", ([("king", 2.0), ("man", -0.5), VECTOR],), {}),
    ("most_similar", (), {"negative": "king"}),
    ("most_similar", (VECTOR,), {"restrict_vocab": 20}),
    ("most_similar", ("king",), {"clip_start": 5, "clip_end": 30}),
    ("most_similar", ("king",), {"topn": None}),
    ("most_similar", ("king",), {"topn": 0}),
    ("most_similar", ("king",), {"topn": 1000}),
    ("most_similar_cosmul", (["king", "woman"], ["man"]), {}),
    ("most_similar_cosmul", ("king",), {"topn": None}),
    ("similar_by_word", ("king", 3), {}),
    ("similar_by_key", ("king", 3, 9), {}),
    ("similar_by_vector", (VECTOR,), {}),
    ("most_similar_to_given", ("king", ["man", "paris", "w3"]), {}),
    ("similarity", ("king", "queen"), {}),
    ("n_similarity", (["king", "man"], ["queen", "woman", "unheardof"]), {}),
    ("relative_cosine_similarity", ("king", "queen"), {}),
    ("distance", ("king", "queen"), {}),
    ("distances", ("king",), {}),
    ("distances", (VECTOR, ["man", "the"]), {}),
    ("cosine_similarities", (VECTOR, np.stack([VECTOR**2, VECTOR**3])), {}),
    ("closer_than", ("king", "paris"), {}),
    ("rank", ("king", "paris"), {}),
    ("rank_by_centrality", (["king", "man", "paris", "unheardof"],), {}),
    ("rank_by_centrality", (["king", "man", "paris"], False), {}),
    ("doesnt_match", (["king", "man", "paris", "w1"],), {}),
    ("get_vector", ("king", True), {}),
    ("get_index", ("unheardof", 3), {}),
    ("has_index_for", ("unheardof",), {}),
    ("get_normed_vectors", (), {}),
    ("get_mean_vector", (["king", "man", "unheardof"], [1, -2, 3]), {}),
    ("get_mean_vector", (["king", "man"], None, False, True), {}),
    ("__getitem__", (["king", "man"],), {}),
]


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    elif isinstance(theirs, str | bool | int):
        assert ours == theirs
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


@pytest.mark.filterwarnings("ignore:not in the vocabulary", "ignore::DeprecationWarning")
@pytest.mark.parametrize(("name", "args", "options"), CALLS)
def test_queries_agree_with_gensim(vectors, name, args, options):
    reference = KeyedVectors(vectors.vector_size)
    reference.add_vectors(vectors.words, vectors.matrix)
    assert_same(getattr(vectors, name)(*args, **options), getattr(reference, name)(*args, **options))
    ours, theirs = (list(inspect.signature(getattr(v, name)).parameters) for v in (vectors, reference))
    assert [n for n in ours if n != "among"] == [n for n in theirs if n != "indexer"]


def test_a_batch_is_the_single_queries(vectors):
    queries = ["king", "W7", VECTOR]
    for options in ({}, {"restrict_vocab": 9}, {"among": ["king", "w1", "w2"]}):
        singles = [vectors.most_similar(query, topn=4, **options) for query in queries]
        assert_same(vectors.most_similar_batch(queries, topn=4, **options), singles)
    assert vectors.most_similar_batch([]) == []


@pytest.mark.parametrize("search", ["most_similar", "most_similar_cosmul"])
def test_among_keeps_the_order_of_a_full_search(vectors, search):
    everything = getattr(vectors, search)("king", topn=100)
    found = getattr(vectors, search)("king", among=["w5", "Paris", "king", "w5", "unheardof", "man"])
    assert_same(found, [pair for pair in everything if pair[0] in ("w5", "paris", "man")])
    assert getattr(vectors, search)("king", among=[]) == []


@pytest.mark.parametrize(
    ("typed", "key"),
    [
        ("KING", "king"),
        (" king?", "king"),
        *[(unicodedata.normalize("NFD", w), w) for w in ("café", "한국어")],
    ],
)
def test_queries_pass_through_the_tokenizer(vectors, typed, key):
    assert typed in vectors
    assert vectors.most_similar(typed) == vectors.most_similar(key)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(categories=["L", "N", "M"]), max_size=4))
@example("ΟΔΟΣ")
@example("İstanbul")
def test_a_single_word_is_spelled_as_in_the_corpus(word):
    assert Keys([], Tokenizer("words")).tokens(word) == Tokenizer("words").split(word)


def test_a_text_of_candidates_is_words_and_not_letters(vectors):
    assert vectors.distances("king", "Queen").tolist() == vectors.distances("king", ["queen"]).tolist()
    assert vectors.most_similar_to_given("king", "Man, king") == "king"


def test_a_text_is_the_mean_of_its_known_tokens(vectors):
    expected = vectors.get_mean_vector(["the", "king", "france"])
    np.testing.assert_array_equal(vectors.get_mean_vector("The King of France!"), expected)
    assert not vectors.get_mean_vector("nothing known").any()
    with pytest.raises(KeyError):
        vectors.get_mean_vector("king of france", ignore_missing=False)


@pytest.mark.parametrize(
    ("typed", "hint"), [("qeen", "'queen'"), ("한국아", "'한국어'"), ("New York", "into 'new', 'york'")]
)
def test_an_unknown_word_gets_hints(vectors, typed, hint):
    with pytest.raises(KeyError) as caught:
        vectors[typed]
    assert isinstance(caught.value, W2VError)
    assert str(caught.value).startswith(f"{typed!r} is not in the vocabulary") and hint in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_odd_one_out_names_the_words_it_could_not_compare(vectors):
    with pytest.warns(match="left out: 'banana'"):
        vectors.doesnt_match(["king", "queen", "man", "banana"])


def test_item_ids_are_keys_and_never_rows():
    items = Vectors(["100", "200", "300"], np.array([[1, 0], [1, 1], [0, 1]]))
    assert items[100].tolist() == items[np.int64(100)].tolist() == [1, 0]
    assert items[np.array([300, 100])].tolist() == [[0, 1], [1, 0]]
    assert items.most_similar(np.array([100, 300]))[0][0] == "200"
    assert items.most_similar(100, among=[300]) == [("300", 0.0)]
    assert 1 not in items and list(items) == ["100", "200", "300"]
    for query in (items.__getitem__, items.get_index, items.most_similar):
        with pytest.raises(KeyError):
            query(1)


def test_keys_are_taken_as_written():
    vectors = Vectors(["Apple", "apple", "new york"], np.eye(3))
    assert [vectors.get_index(key) for key in ("Apple", "apple", "new york")] == [0, 1, 2]
    with pytest.raises(KeyError, match="'Apple', 'apple'"):
        vectors["APPLE"]


def test_a_zero_vector_has_cosine_zero():
    vectors = Vectors(["a", "zero", "b"], np.array([[1, 0], [0, 0], [-1, 0]]))
    assert vectors.most_similar("a") == [("zero", 0.0), ("b", -1.0)]
    assert vectors.similarity("a", "zero") == 0


@pytest.mark.parametrize(
    ("search", "args"),
    [
        ("most_similar", ("zero",)),
        ("most_similar", ("a", "a")),
        ("most_similar", (["a", "b"],)),
        ("most_similar", ([("a", 0.1), ("a", 0.2), ("a", -0.3)],)),
        ("most_similar", ([("a", np.nan)],)),
        ("most_similar", ("nan",)),
        ("most_similar_batch", ([np.zeros(2)],)),
        ("most_similar_cosmul", ("zero",)),
        ("most_similar_cosmul", ("a", "a")),
        ("similar_by_vector", (np.zeros(2),)),
        ("most_similar_to_given", ("zero", ["a", "b"])),
        ("rank", ("zero", "a")),
        ("doesnt_match", (["a", "b", "zero"],)),
    ],
)
def test_a_search_without_a_direction_is_an_error(search, args):
    vectors = Vectors(["a", "zero", "b", "nan"], np.array([[1, 0], [0, 0], [-1, 0], [np.nan, 0]]))
    with pytest.raises(SettingsError, match=r"zero vector|NaN"):
        getattr(vectors, search)(*args)


def test_a_whole_vocabulary_with_a_zero_row_is_answered(tmp_path):
    vectors = Vectors(["a", "zero", "b"], np.array([[1, 0], [0, 0], [1, 0]]))
    with pytest.warns(match="no neighbours: 'zero'"):
        assert vectors.most_similar_batch(vectors.words, topn=1) == [[("b", 1)], [], [("a", 1)]]
    with pytest.warns(match="left out: 'zero'"):
        assert write_neighbors(vectors, tmp_path / "near.csv", device="cpu") == 2
    assert (tmp_path / "near.csv").read_text().split()[1:] == ['"a",1,"b",1', '"b",1,"a",1']


@pytest.mark.parametrize("query", [None, [], np.ones(3), VECTOR * np.nan])
def test_a_bad_query_is_refused(vectors, query):
    with pytest.raises(SettingsError):
        vectors.most_similar(query)


def test_conversions_are_independent_copies(vectors):
    keyed, embedding = vectors.to_gensim(), vectors.to_torch(freeze=False)
    assert_same(keyed.most_similar("king"), vectors.most_similar("king"))
    assert keyed.get_vecattr("king", "count") == vectors.counts[1]
    np.testing.assert_array_equal(embedding.weight.detach().numpy(), vectors.matrix)
    assert embedding.weight.requires_grad and not vectors.to_torch().weight.requires_grad
    keyed.vectors[:] = 0
    embedding.weight.data.zero_()
    assert vectors.matrix.all()

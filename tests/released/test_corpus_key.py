"""The cache keys and streams that the releases gave. Never edit these values."""

import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

import w2v
from w2v.config.settings import Settings
from w2v.corpus.encoding import corpus_key, encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import Tokenizer
from w2v.inputs import Inputs
from w2v.io.folder import Folder

LINES = [f"Co\u00adop w{i % 7} w{i % 11}" for i in range(600)]
FILES = {
    "a.txt": "\n\n".join(LINES),
    "long.txt": " ".join(LINES * 10) + "\n" + "\n".join(LINES),
    "large.txt": "\n".join(LINES * 200),
    "a.csv": "id,text\n" + "".join(f'1,"{line}"\n\n' for line in LINES),
    "a.jsonl": "".join(json.dumps({"text": line.split()}) + "\n" for line in LINES),
}
KEYS_OF_VERSION_2 = [
    ({}, "dfa438f8c8016067fa87828c3d33b932"),
    ({"phrases.passes": 2, "phrases.threshold": 3}, "a7ec9d223253ddf0e797fd7bef08fc1d"),
    ({"corpus.kind": "events", "corpus.user": "u", "corpus.gap": 60}, "ac3b22836a2b3a48558f1d392c59e322"),
    (
        {"corpus.kind": "graph", "corpus.walks": 3, "corpus.q": 2, "seed": 5},
        "4f38e3b9c11b55fcf62bd593725eb14f",
    ),
]
STREAMS = [
    ("a.txt", 1, "fb0747648fd85fc72429c92183e788d3", "01f6a560278ca4c2"),
    ("long.txt", 1, "8297d0ce055c57fabd760101fb65d4f6", "b7e5d791c99f0953"),
    ("large.txt", 1, "c4ab8b480cb337eabb1e50ce00d90ee8", "b63134766f4553a5"),
    ("a.csv", 1, "14e093d6dbce7cb1a249446ee26d5b2a", "01f6a560278ca4c2"),
    ("a.jsonl", 1, "df1091e3e49f6ee4e453db5e61dc4f19", "cb5bf858514672d2"),
    ("a.txt", 2, "a73338afba1c4be11f083fa97f32909d", "efa0f3a74ec1a952"),
    ("long.txt", 2, "398c7729b74435814fb5e69301a6e083", "bfbfe8a72ff8bf87"),
    ("large.txt", 2, "63741bc60f6d5a3806f486bf682b4463", "4803d33de9207aa0"),
    ("a.csv", 2, "02a7658fbe8f99be9b533d55a0ca10dd", "be9e92667703a3dd"),
    ("a.jsonl", 2, "dfa69f0636546657a8d3950ff0882c00", "e01dd929ec0f9737"),
]


@pytest.mark.parametrize(
    ("changes", "tokenizer", "key"),
    [
        ({}, Tokenizer(), "5d39d8ad51c6ea8dfeb14171468c576e"),
        (
            {"vocab.min_count": 1, "vocab.max_size": 9},
            Tokenizer("whitespace"),
            "ed5a4bccd6ac07a38e7bed8585062ff2",
        ),
        (
            {"corpus.column": "a", "corpus.encoding": "cp949", "corpus.delimiter": ";"},
            Tokenizer("huggingface", "{}"),
            "b4a5a750fb30bc5683ef3ce7c5f0f843",
        ),
    ],
)
def test_only_version_1_has_the_first_releases_key(changes, tokenizer, key):
    def key_with(version, more):
        settings = Settings().changed(changes | more)
        return corpus_key(
            SimpleNamespace(fingerprint="content"), replace(tokenizer, version=version), settings
        )

    assert key_with(1, {}) == key
    assert key not in (key_with(2, {}), key_with(1, {"corpus.quoting": "none"}))


@pytest.mark.parametrize(("changes", "key"), KEYS_OF_VERSION_2, ids=str)
def test_version_2_has_the_second_releases_keys(changes, key):
    settings = Settings().changed({"corpus.source": "local", "corpus.path": "a"} | changes)
    tokenizer = Tokenizer(version=2, phrases=((("a", "b"),),))
    known = SimpleNamespace(digest="model", in_place=True)
    assert corpus_key(SimpleNamespace(fingerprint="content"), tokenizer, settings, known) == key


@pytest.mark.parametrize(("name", "version", "key", "stream"), STREAMS)
def test_a_file_gives_the_released_words_and_holdout(name, version, key, stream, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    given = {"source": "local", "path": str(tmp_path / name), "holdout": 0.1 if version == 2 else 0}
    settings, cache = Settings.from_dict({"corpus": given}), Folder.at(tmp_path / "cache")
    corpus = encode_corpus(open_source(settings.corpus), Tokenizer(version=version), settings, cache)
    content = json.dumps([corpus.words(), corpus.ids().tolist(), corpus.heldout_ids().tolist()])
    assert (corpus.key, hashlib.sha256(content.encode()).hexdigest()[:16]) == (key, stream)


def test_the_first_releases_holdout_is_read_from_its_cache_and_never_made_anew(tmp_path):
    stored = Path(__file__).with_name("format_1")
    given = {"source": "local", "path": str(stored / "corpus.txt"), "holdout": 0.05}
    settings = Settings.from_dict({"corpus": given})
    encode = partial(encode_corpus, open_source(settings.corpus), Tokenizer(version=1), settings)
    assert len(encode(Folder.at(stored / "cache")).heldout_ids()) == 143
    with pytest.raises(w2v.W2VError, match="would hold out other rows"):
        encode(Folder.at(tmp_path))


def test_a_released_model_keeps_its_word_rules():
    model = w2v.load(Path(__file__).with_name("format_1") / "finished")
    assert model.keys.tokens("Co\u00adoperate") == ["co", "operate"]


@pytest.mark.parametrize(
    ("name", "content", "given", "fingerprint"),
    [
        ("a.txt", "id\tdocument\n1\ta b\n", {"column": "document"}, "3a0e00cf390adf621456e8d0a275751a"),
        (
            "u.data",
            "7\t20\t3\n7\t21\t4\n",
            {"kind": "events", "user": "7", "item": "20"},
            "6f8068e9ce75c675e347b8df0cbd5988",
        ),
        (
            "g.mtx",
            "%%MatrixMarket matrix\n2 2 1\n1 2 1\n",
            {"kind": "graph", "source": None},
            "0f72752f89ff1e6d3610910185ad3948",
        ),
    ],
)
def test_a_stopped_run_finds_its_cache_though_its_file_is_now_read_differently(
    name, content, given, fingerprint, tmp_path
):
    (tmp_path / name).write_bytes(content.encode())
    settings = Settings.from_dict({"corpus": {"source": "local", "path": str(tmp_path / name)} | given})
    assert Inputs.open(settings, rules_version=2).source.fingerprint == fingerprint

"""With corpus.version=1, the cache keys and streams are those that release aa5e42b gave. Never edit them."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import w2v
from w2v.config.settings import Settings
from w2v.corpus.encoding import corpus_key, encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import Tokenizer
from w2v.io.folder import Folder

LINES = [f"Co\u00adop w{i % 7} w{i % 11}" for i in range(600)]
FILES = {
    "a.txt": "\n\n".join(LINES),
    "long.txt": " ".join(LINES * 10) + "\n" + "\n".join(LINES),
    "large.txt": "\n".join(LINES * 200),
    "a.csv": "id,text\n" + "".join(f'1,"{line}"\n\n' for line in LINES),
    "a.jsonl": "".join(json.dumps({"text": line.split()}) + "\n" for line in LINES),
}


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
def test_only_version_1_has_the_released_key(changes, tokenizer, key):
    def key_with(more):
        return corpus_key(
            SimpleNamespace(fingerprint="content"), tokenizer, Settings().changed(changes | more)
        )

    assert key_with({"corpus.version": 1}) == key
    assert key not in (key_with({}), key_with({"corpus.version": 1, "corpus.quoting": "none"}))


@pytest.mark.parametrize(
    ("name", "key", "stream"),
    [
        ("a.txt", "565fb14f444d062599d60c7807d15231", "30926f60883a8ae8"),
        ("long.txt", "b630750cd9c85e9b54b07959fc99b1c4", "cb4143b4691d73b7"),
        ("large.txt", "69806e6c2511764ca4a70119b90ded23", "bd9f6f4e0eaefcc7"),
        ("a.csv", "a55083ead745b923dfd785c87f9a88dd", "320d06824bac4a6b"),
        ("a.jsonl", "a8141dd73e96e0bc2d6ccfe95611faa3", "e01dd929ec0f9737"),
    ],
)
def test_version_1_gives_the_released_words_and_holdout(name, key, stream, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    given = {"source": "local", "path": str(tmp_path / name), "holdout": 0.1, "version": 1}
    settings = Settings.from_dict({"corpus": given})
    corpus = encode_corpus(open_source(settings.corpus), Tokenizer(), settings, Folder.at(tmp_path / "cache"))
    content = json.dumps([corpus.words(), corpus.ids().tolist(), corpus.heldout_ids().tolist()])
    assert (corpus.key, hashlib.sha256(content.encode()).hexdigest()[:16]) == (key, stream)
    assert corpus.tokenizer.version == 1


def test_a_released_model_keeps_its_word_rules():
    model = w2v.load(Path(__file__).with_name("format_1") / "finished")
    assert model.keys.tokens("Co\u00adoperate") == ["co", "operate"]

"""A corpus is tokenized once, whatever vocabulary and holdout are made from it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus.test_cache import DAMAGE
from tests.planted import planted_text
from w2v.config.settings import Settings
from w2v.corpus import passages, scan
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources.memory import MemorySource
from w2v.corpus.tokenized import tokenize_corpus
from w2v.corpus.tokenizers import Tokenizer
from w2v.corpus.vocabulary import read_part
from w2v.errors import CorpusError
from w2v.io.folder import Folder


class Stages(list):
    """A mapper that notes the stages which it runs."""

    def __call__(self, stage, function, items):
        self.append(stage)
        return list(map(function, items))


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text(planted_text(400))
    return tmp_path / "a.txt"


def content(corpus):
    return corpus.words(), corpus.ids().tolist(), corpus.heldout_ids().tolist(), corpus.account


@pytest.mark.parametrize(
    "changes",
    [
        {"vocab__min_count": 50},
        {"vocab__max_size": 20},
        {"corpus__holdout": 0.2},
        {"phrases__passes": 2, "phrases__threshold": 0.5, "phrases__min_count": 1},
    ],
    ids=str,
)
def test_other_settings_give_what_an_empty_cache_gives_without_tokenizing(changes, file, encode):
    first = encode(file, **changes)
    expected = content(first)
    shutil.rmtree(first.folder.root)
    plain, stages = encode(file), Stages()
    assert content(encode(file, stages, **changes)) == expected != content(plain)
    assert "encode" in stages and "tokenize" not in stages


def test_another_text_or_tokenizer_is_tokenized_anew(file, encode):
    encode(file)
    file.write_text(planted_text(400) + "Late Words\n")
    assert "late" in encode(file).words()
    assert "Late" in encode(file, tokenizer__name="cased").words()


def test_a_log_is_grouped_once_for_each_holdout(tmp_path, encode):
    (tmp_path / "log.csv").write_text("user,item\n" + "".join(f"{n % 9},{n % 7}\n" for n in range(99)))
    first, stages = encode(tmp_path, corpus__kind="events"), Stages()
    second = encode(tmp_path, stages, corpus__kind="events", vocab__max_size=3)
    assert stages == ["encode"] and second.vocab_size == 3
    assert second.account.warnings == first.account.warnings != []
    assert encode(tmp_path, corpus__kind="events", corpus__holdout=0.1).tokens == first.tokens - 9


@pytest.mark.parametrize("name", ["*/*.ids", "*/*.words", "*/*.lots", "manifest.json"])
def test_damaged_tokens_are_made_again(name, file, encode):
    expected = content(encode(file, corpus__holdout=0.1))
    for damage in DAMAGE.values():
        cache = Path(encode(file, corpus__holdout=0.1).folder.root)
        for damaged in cache.glob(f"tokens-*/{name}"):
            damaged.write_bytes(damage(damaged.read_bytes()))
        for encoded in cache.glob("[!t]*"):
            shutil.rmtree(encoded)
        stages = Stages()
        assert content(encode(file, stages, corpus__holdout=0.1)) == expected
        assert "tokenize" in stages


def test_tokens_outlast_a_vocabulary_that_was_refused(file, encode):
    with pytest.raises(CorpusError, match="leaves 0 words"):
        encode(file, vocab__min_count=10_000)
    stages = Stages()
    assert encode(file, stages).tokens and "tokenize" not in stages


def test_a_released_holdout_that_a_library_cut_is_not_made_anew(tmp_path):
    with_holdout = Settings().changed({"corpus.holdout": 0.1})
    with pytest.raises(CorpusError, match="would hold out other rows or tokens"):
        encode_corpus(MemorySource(["a b"]), Tokenizer("icu", version=2), with_holdout, Folder.at(tmp_path))


ROWS = st.lists(st.none() | st.text("ab \n\r", max_size=60), min_size=1, max_size=12)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(ROWS, st.floats(0.05, 0.5))
def test_a_holdout_takes_whole_passages_by_their_lots(tmp_path_factory, rows, share):
    """Rows of over 16 characters are cut, and the parts are so small that they end within lines."""
    cache = Folder.at(tmp_path_factory.mktemp("cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passages, "PASSAGE_CHARACTERS", 1)
        patch.setattr(scan, "CHUNK_BYTES", 10)
        patch.setattr(scan, "PART_TOKENS", 8)
        rows = [*rows, "a b"]
        whole = tokenize_corpus(MemorySource(rows), Tokenizer(), Settings(), cache, Stages())
        split = whole.with_holdout(share, cache / "split", Stages())

    def found(tokenized, parts):
        stretches = [read_part(tokenized.folder, part) for part in parts]
        spelled = ("\n" if i < 0 else f"{t.words[i]} " for t in stretches for i in t.ids)
        return expected(["".join(spelled)])

    def expected(texts):
        return [line.split() for text in texts for line in (text or "").splitlines() if line.split()]

    cut = [p for row in rows for p in (passages.stretches(row, 1) if row and len(row) > 16 else [row])]
    cut, is_heldout = np.array(cut, object), np.random.default_rng(0).random(len(cut)) < share
    assert found(whole, whole.scan.parts) == expected(rows)
    assert found(split, split.scan.parts) == expected(cut[~is_heldout])
    assert found(split, split.scan.heldout_parts) == expected(cut[is_heldout])

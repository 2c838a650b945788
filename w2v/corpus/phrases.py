"""Collocations, found and joined on the scanned parts' ids, as gensim's `Phrases` does by default.

Neighbours a and b are a phrase where, with N the number of distinct words and distinct pairs,

    (count(a b) − min_count) · N / (count(a) · count(b)) > threshold

Pairs are spread over buckets as words are, so no process holds them all.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from w2v.config.groups import PhraseSettings, VocabSettings
from w2v.config.limits import BREAK, MAX_TOKEN_BYTES
from w2v.corpus.buckets import ROWS_AT_ONCE, read_buckets, shared_out, write_buckets
from w2v.corpus.encoded import read_vocabulary, write_vocabulary
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.tokenizers import JOINER
from w2v.corpus.tokens import Tokens
from w2v.corpus.vocabulary import count_words, read_part, write_part
from w2v.io.folder import Folder

Pairs = tuple[tuple[str, str], ...]
_PHRASES = "phrases.arrow"
_SCHEMA = pa.schema({"key": pa.uint64(), "count": pa.int64()})
_SIDES = pa.schema({"first": pa.large_string(), "second": pa.large_string()})
_BASE, _SCRAMBLE = np.uint64((1 << 32) + 1), np.uint64(0x9E3779B97F4A7C15)


def find_phrases(
    folder: Folder, parts: list[str], rows: int, settings: PhraseSettings, mapper: Mapper
) -> Pairs:
    frequent, words = count_words(
        folder, parts, rows, VocabSettings(min_count=settings.min_count + 1, max_size=None), mapper
    )
    write_vocabulary(folder, frequent)
    pair_rows = sum(mapper("pair", partial(_count_pairs, folder), parts))
    score = partial(_scored, folder, parts, settings, words + pair_rows)
    keys, scores, distinct = zip(*mapper("score", score, shared_out(pair_rows)), strict=True)
    found = np.concatenate(keys)[np.concatenate(scores) * (words + sum(distinct)) > settings.threshold]
    firsts, seconds = (frequent["word"].take(side).to_pylist() for side in np.divmod(found, _BASE))
    pairs = zip(firsts, seconds, strict=True)
    return tuple(pair for pair in pairs if len(JOINER.join(pair).encode()) <= MAX_TOKEN_BYTES)


def join_phrases(folder: Folder, target: Folder, parts: list[str], pairs: Pairs, mapper: Mapper) -> list[int]:
    """Write the parts anew in `target`. Returns each one's tokens."""
    target.write_table(_PHRASES, pa.table(list(zip(*pairs, strict=True)) or [(), ()], schema=_SIDES))
    return mapper("join", partial(_join, folder, target), parts)


def _count_pairs(folder: Folder, part: str) -> int:
    """A pair's key has two digits: each word's rank, or a hash for one too rare to be in any phrase."""
    tokens = read_part(folder, part)
    ranks = pc.index_in(tokens.words, read_vocabulary(folder)["word"])
    digits, rare = ranks.fill_null(0).to_numpy().astype(np.uint64), ranks.is_null()
    spellings = tokens.words.filter(rare).cast(pa.large_binary()).to_pylist()
    digits[rare.to_numpy(False)] = np.fromiter(map(xxhash.xxh3_64_intdigest, spellings), np.uint64)
    stream, is_word = np.append(digits, np.uint64(0)).take(tokens.ids), tokens.ids != BREAK
    keys = stream[:-1] * _BASE
    keys += stream[1:]
    keys, counts = np.unique(keys[is_word[:-1] & is_word[1:]], return_counts=True)
    buckets = (keys * _SCRAMBLE >> np.uint64(56)).astype(np.uint8)
    write_buckets(folder, f"{part}.pairs", pa.record_batch([keys, counts], _SCHEMA), buckets)
    return len(keys)


def _scored(
    folder: Folder, parts: list[str], settings: PhraseSettings, most: int, buckets: range
) -> tuple[np.ndarray, np.ndarray, int]:
    """The pairs that would be phrases if N were `most`, their scores over N, and the number of all pairs."""
    tables = [_SCHEMA.empty_table()]
    for part in parts:
        advance()
        tables.append(read_buckets(folder, f"{part}.pairs", _SCHEMA, buckets))
        if sum(map(len, tables[1:])) > max(2 * ROWS_AT_ONCE, len(tables[0])):
            tables = [_summed(tables)]
    keys, counts = (column.to_numpy() for column in _summed(tables).columns)
    often, words = counts > settings.min_count, read_vocabulary(folder)["count"].to_numpy().astype(np.float64)
    first, second = np.divmod(keys[often], _BASE)
    scores = (counts[often] - settings.min_count) / (words[first] * words[second])
    possible = scores * most > settings.threshold
    return keys[often][possible], scores[possible], len(keys)


def _summed(tables: list[pa.Table]) -> pa.Table:
    keys, counts = (column.to_numpy() for column in pa.concat_tables(tables).columns)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])
    return pa.table([keys[starts], np.add.reduceat(counts[order], starts)], schema=_SCHEMA)


def _join(folder: Folder, target: Folder, part: str) -> int:
    tokens, pairs = read_part(folder, part), target.read_table(_PHRASES)
    first, second = (pc.index_in(side, tokens.words).fill_null(-1).to_numpy() for side in pairs.columns)
    here, ids, size = (first >= 0) & (second >= 0), tokens.ids.copy(), len(tokens.words)
    first, second = first[here].astype(np.int64), second[here]
    begins, ends = np.zeros((2, size + 1), bool)
    begins[first] = ends[second] = True
    places = np.flatnonzero(begins.take(ids[:-1]) & ends.take(ids[1:]))
    found = pc.index_in(
        ids[places].astype(np.int64) * size + ids[places + 1], pa.array(first * size + second)
    )
    places, phrases = places[found.is_valid().to_numpy(False)], found.drop_null().to_numpy()
    # From left to right: in a run of overlapping pairs, every other one is joined.
    run_starts = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) > 1, places, 0))
    taken = (places - run_starts) % 2 == 0
    ids[places[taken]] = size + phrases[taken]
    joiner = pa.scalar(JOINER, pa.large_string())
    spelled = pc.binary_join_element_wise(tokens.words.take(first), tokens.words.take(second), joiner)
    joined = Tokens(pa.concat_arrays([tokens.words, spelled]), np.delete(ids, places[taken] + 1))
    return write_part(target, part, Tokens.join([joined]).compacted())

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
from w2v.corpus.buckets import ROWS_AT_ONCE, bucket_ranges, read_buckets, write_buckets
from w2v.corpus.encoded import read_vocabulary, write_vocabulary
from w2v.corpus.joining import with_phrases
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.tokenizers import JOINER
from w2v.corpus.vocabulary import count_words, read_part, write_part
from w2v.io.folder import Folder

Pairs = tuple[tuple[str, str], ...]
"""Phrases, each as its first and its second word."""

_PHRASES = "phrases.arrow"
_PHRASES_SCHEMA = pa.schema({"first": pa.large_string(), "second": pa.large_string()})
_COUNTS_SCHEMA = pa.schema({"code": pa.uint64(), "count": pa.int64()})
_BASE = np.uint64((1 << 32) + 1)
"""A pair's code is first · _BASE + second, where each word stands as its rank among the frequent words.

A word that is too rare to be in any phrase stands as its hash, since its pairs still count towards N.
"""
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
"""The multiplier of Fibonacci hashing. The top byte of its product with a code is that pair's bucket."""


def find_phrases(
    folder: Folder,
    scratch: Folder,
    parts: list[str],
    dictionary_rows: int,
    settings: PhraseSettings,
    mapper: Mapper,
) -> Pairs:
    """The pairs of neighbours in these parts that score as phrases, and fit in a token when joined.

    `folder` holds the parts, and `scratch` receives the intermediate counts.
    `dictionary_rows` is passed to `count_words`, and decides how many tasks count the words.
    """
    often_enough = VocabSettings(min_count=settings.min_count + 1, max_size=None)
    frequent, distinct_words = count_words(folder, parts, dictionary_rows, often_enough, mapper)
    write_vocabulary(scratch, frequent)
    pair_rows = sum(mapper("pair", partial(_count_pairs, folder, scratch), parts))

    # N is known only once every bucket is summed, so the tasks select candidates by an upper bound on it.
    score = partial(_candidates, scratch, parts, settings, distinct_words + pair_rows)
    codes, scores, distinct_pairs = zip(*mapper("score", score, bucket_ranges(pair_rows)), strict=True)
    N = distinct_words + sum(distinct_pairs)
    is_phrase = np.concatenate(scores) * N > settings.threshold

    first_ranks, second_ranks = np.divmod(np.concatenate(codes)[is_phrase], _BASE)
    firsts = frequent["word"].take(first_ranks).to_pylist()
    seconds = frequent["word"].take(second_ranks).to_pylist()
    pairs = zip(firsts, seconds, strict=True)
    return tuple(pair for pair in pairs if len(JOINER.join(pair).encode()) <= MAX_TOKEN_BYTES)


def join_phrases(folder: Folder, target: Folder, parts: list[str], pairs: Pairs, mapper: Mapper) -> list[int]:
    """Write the parts anew in `target`, with the pairs joined. Returns the number of tokens in each."""
    firsts = [first for first, _ in pairs]
    seconds = [second for _, second in pairs]
    target.write_table(_PHRASES, pa.table([firsts, seconds], schema=_PHRASES_SCHEMA))
    return mapper("join", partial(_join, folder, target), parts)


def _count_pairs(folder: Folder, scratch: Folder, part: str) -> int:
    """Write the counts of a part's pairs into buckets. Returns the number of its distinct pairs."""
    tokens = read_part(folder, part)
    ranks = pc.index_in(tokens.words, read_vocabulary(scratch)["word"])
    word_codes = ranks.fill_null(0).to_numpy().astype(np.uint64)
    is_rare = ranks.is_null()
    rare_words = tokens.words.filter(is_rare).cast(pa.large_binary()).to_pylist()
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, rare_words), np.uint64)
    word_codes[is_rare.to_numpy(zero_copy_only=False)] = hashes

    stream = np.append(word_codes, np.uint64(0)).take(tokens.ids)  # BREAK indexes the appended entry
    codes = stream[:-1] * _BASE
    codes += stream[1:]
    is_word = tokens.ids != BREAK
    codes, counts = np.unique(codes[is_word[:-1] & is_word[1:]], return_counts=True)
    buckets = (codes * _SCRAMBLE >> np.uint64(56)).astype(np.uint8)
    write_buckets(scratch, f"{part}.pairs", pa.record_batch([codes, counts], _COUNTS_SCHEMA), buckets)
    return len(codes)


def _candidates(
    scratch: Folder, parts: list[str], settings: PhraseSettings, largest_N: int, buckets: range
) -> tuple[np.ndarray, np.ndarray, int]:
    """Score the pairs in some buckets.

    Returns the codes of those that would be phrases if N were `largest_N`, their scores divided by N, and
    the number of all distinct pairs in the buckets.
    """
    tables = [_COUNTS_SCHEMA.empty_table()]
    for part in parts:
        advance()
        tables.append(read_buckets(scratch, f"{part}.pairs", _COUNTS_SCHEMA, buckets))
        # Summing whenever the new rows outnumber the summed ones bounds both the memory and the work.
        if sum(map(len, tables[1:])) > max(2 * ROWS_AT_ONCE, len(tables[0])):
            tables = [_summed(tables)]
    codes, counts = (column.to_numpy() for column in _summed(tables).columns)
    word_counts = read_vocabulary(scratch)["count"].to_numpy().astype(np.float64)
    is_frequent = counts > settings.min_count
    first, second = np.divmod(codes[is_frequent], _BASE)
    scores = (counts[is_frequent] - settings.min_count) / (word_counts[first] * word_counts[second])
    is_candidate = scores * largest_N > settings.threshold
    return codes[is_frequent][is_candidate], scores[is_candidate], len(codes)


def _summed(tables: list[pa.Table]) -> pa.Table:
    """One row for each code, with the sum of its counts."""
    codes, counts = (column.to_numpy() for column in pa.concat_tables(tables).columns)
    order = np.argsort(codes)
    codes = codes[order]
    is_first = np.ones(len(codes), bool)
    is_first[1:] = codes[1:] != codes[:-1]
    starts = np.flatnonzero(is_first)
    return pa.table([codes[starts], np.add.reduceat(counts[order], starts)], schema=_COUNTS_SCHEMA)


def _join(folder: Folder, target: Folder, part: str) -> int:
    """Write one part into `target` with its phrases joined. Returns its number of tokens."""
    pairs = target.read_table(_PHRASES)
    joined = with_phrases(read_part(folder, part), pairs["first"], pairs["second"])
    return int(write_part(target, part, joined).sum())

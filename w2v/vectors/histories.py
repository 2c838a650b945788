"""Reading histories from a file, in which a model's keys may hold spaces."""

import os

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.local import LocalSource


def read_histories(path: str | os.PathLike[str], keys: list[str]) -> list[list[str]]:
    """Read a history from each row of a corpus. A list is taken as it is, and a text is cut into `keys`."""
    settings = CorpusSettings.checked({"source": "local", "path": os.fspath(path)}, "corpus.")
    shards = LocalSource(settings).shards()
    rows = [row for shard in shards for batch in shard.rows() for row in batch.to_pylist()]
    cutter = _Cutter(keys)
    histories = []
    for row in rows:
        if isinstance(row, str):
            histories.append(cutter.cut(row))
        else:
            histories.append([str(key) for key in row or [] if key is not None])
    return histories


class _Cutter:
    """Cuts a line into keys, some of which have several words."""

    def __init__(self, keys: list[str]) -> None:
        self._long_keys = {tuple(words): key for key in reversed(keys) if len(words := key.split()) > 1}
        """The keys that have several words, by those words."""
        self._most_words = max(map(len, self._long_keys), default=1)

    def cut(self, line: str) -> list[str]:
        """The keys of a line. Tabs separate them if it has any. Otherwise the longest key comes first."""
        if self._long_keys and "\t" in line:
            return [field.strip() for field in line.split("\t") if field.strip()]
        words = line.split()
        keys = []
        start = 0
        while start < len(words):
            key, length = self._first_key(words[start : start + self._most_words])
            keys.append(key)
            start += length
        return keys

    def _first_key(self, words: list[str]) -> tuple[str, int]:
        """The longest key with which the words start, or else the first word, and its number of words."""
        for length in range(len(words), 1, -1):
            if key := self._long_keys.get(tuple(words[:length])):
                return key, length
        return words[0], 1

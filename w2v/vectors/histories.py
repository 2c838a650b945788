"""Cuts the rows of a file into histories, where a model's keys may hold spaces."""

from w2v.corpus.sources.values import Row


def histories_in(rows: list[Row], keys: list[str]) -> list[list[str]]:
    """A history for each row. A list is taken as it is, and a text is cut into `keys`."""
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

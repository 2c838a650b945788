"""Reads a file of keys and their names, such as a catalogue's ids and titles."""

import os
from pathlib import Path

from w2v.corpus.sources.roles import Role, TableKind
from w2v.errors import FormatError
from w2v.evaluation.small_tables import COMMENTS, KEY, key_and_values, read_table

_NAME = Role("name", ("(item|prod|product|movie|book|primary)?(title|name)", "label"))
_LABELS = TableKind((KEY, _NAME), last_resorts=("::", "|"), rewrites=COMMENTS)


def read_labels(path: str | os.PathLike[str], encoding: str = "utf-8") -> dict[str, str]:
    """The name of each key: from the column titled as names are, or else from the one after the keys."""
    file = Path(path).expanduser()
    table = read_table(file, _LABELS, encoding)
    key, names = key_and_values(table.head, _NAME)
    for line, fields in table.rows if table.head.titles else ():
        if len(fields) > len(table.head.columns):
            raise FormatError(
                f"{file}, line {line}: more fields than the header. Put quotation marks around the name."
            )
    pairs = zip(table.keys(key), table.cells(names[0] if names else key + 1), strict=True)
    labels = {key: name for key, name in pairs if key and name}
    if not labels:
        raise FormatError(f"{file} holds no lines of a key and its name, with a comma or a tab between.")
    return labels

"""Tells a file's format by its content, where its ending says little: `.txt`, `.dat`, or none at all."""

import json
import re

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.cells import is_numeric
from w2v.corpus.sources.files import CorpusFile, reading
from w2v.corpus.sources.header import Declared, find_layout, read_start
from w2v.corpus.sources.kinds import TEXTS, given_columns
from w2v.corpus.sources.strays import DOCUMENTS
from w2v.errors import CorpusError

_TITLES = re.compile(r"[^\s,;]{0,40}([\t,;][^\s,;]{1,40})+\s*\n")
"""A first line that may be a header: a few words, with a delimiter and no space between them."""
_NO_PROSE = re.compile(r"^\s*<|-->|^\d+$|(\t.*){3}")
"""A line with a tag, a subtitle's number or times, or several columns."""
_MOST_NO_PROSE = 0.2
_OTHER_GRAPHS = re.compile(
    r'\s*(\*(vertices|network)|graph\s*\[|creator "|<(\?xml|graphml|gexf)|(c .*\n)*p \w+ \d)', re.I
)


def format_of(file: CorpusFile, settings: CorpusSettings) -> str | None:
    """The format of a file, or None if it is prose under an unknown ending."""
    if file.format not in (None, "text") or not file.size:
        return file.format
    if DOCUMENTS.fullmatch(file.ending):
        raise CorpusError(
            f"w2v cannot read {file.ending} files such as {file}. Unpack it, or save it as text or CSV."
        )
    with reading(file, settings), file.open_text(settings) as text:
        start = read_start(text, whole_lines=False)
        if re.match(r'\s*(\{|\["|\[\d+,)', start) and _are_json_lines(start + text.readline()):
            return "json"
    if settings.kind == "graph" and _OTHER_GRAPHS.match(start):
        raise CorpusError(
            f"{file} is in a format such as GML, GraphML, Pajek or DIMACS, which w2v does not read. Open it "
            "with NetworkX, and give w2v.train the graph, or save it with write_edgelist."
        )
    if settings.kind == "graph" and (file.ending == ".mtx" or re.match("%%?MatrixMarket", start)):
        return "mtx"
    has_networkx_banner = re.match(r"#\S.*\n# GMT ", start)
    if settings.kind == "graph" and (file.ending in (".adjlist", ".adj") or has_networkx_banner):
        return "adjlist"
    if settings.kind != "text" or settings.column not in (None, "text") or _has_header(start, settings):
        return "csv"
    lines = [line for line in start.split("\n")[:500] if line.strip()]
    if file.format is None and sum(
        bool(_NO_PROSE.search(line[:500])) for line in lines
    ) > _MOST_NO_PROSE * len(lines):
        raise CorpusError(
            f"{file} holds tags, numbers or columns beside its text, and w2v does not read {file.ending} "
            "files. Extract the text, with a sentence or a document on each line, and save that as .txt."
        )
    return file.format


def _are_json_lines(start: str) -> bool:
    """Whether the first lines are each a JSON object or array."""
    lines = filter(str.strip, start.lstrip().split("\n", 5)[:5])
    try:
        return all(isinstance(json.loads(line), dict | list) for line in lines)
    except (ValueError, RecursionError):
        return False


def _has_header(start: str, settings: CorpusSettings) -> bool:
    """Whether a text begins with titles, and most lines below have a field for each."""
    if not _TITLES.match(start):
        return False
    head = find_layout(start, TEXTS, Declared(given_columns(settings)), "").head
    has_numbers = any(cells and all(map(is_numeric, cells)) for cells in head.columns)
    is_filled = all(2 * sum(map(bool, cells)) > len(cells) for cells in head.columns[:2])
    return head.titles is not None and is_filled and (has_numbers or "text" in head.titles)

"""Tells which files of a folder are no part of its corpus."""

import json
import re
from contextlib import suppress
from pathlib import PurePath

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.files import FORMATS, CorpusFile, reading

TOOL_FOLDERS = re.compile(r"\.[^.].*|__MACOSX|__pycache__|_temporary|_delta_log|_spark_metadata")
"""The folders that tools keep for themselves."""
DOCUMENTS = re.compile(r"\.(pdf|docx?|odt|pptx?|epub|hwpx?|xlsx?|tar|tgz|zip|7z|rar|lz4|arrow|avro|orc)")
"""The endings of binary files that are made to hold text, which w2v cannot read."""

# These patterns are for names and endings in lower case.
_NEVER_CORPUS = re.compile(
    r"\..*|_success|~\$.*|.*(~|:zone\.identifier)|thumbs\.db|desktop\.ini|makefile|dockerfile"
    r"|(readme|licen[cs]e|copying|dataset_infos?|(md5|sha\d+)sums?)(\..*)?"
)
_MEDIA = re.compile(r"\.(png|jpe?g|gif|webp|ico|tiff?|bmp|svg|mp[34]|wav|flac|ogg|mov|webm|[ot]tf|woff2?)")
_CODE = re.compile(
    r"\.(py|ipynb|r|rmd|rproj|pl|rb|sql|sh|bat|ps1|js|ts|css|java|c|cpp|h|go|rs"
    r"|ya?ml|toml|ini|cfg|lock|bib|cff|md5|sha\d+|crc|dvc|log|bak|tmp)"
)
_NOTES = re.compile(
    r"(readme|licen[cs]e|change(s|log)|citation|authors|contributing|code.of.conduct|notice|manifest|config"
    r"|(.*[-_])?meta(data)?|data.?(sheet|card|package)|paper|codebook|requirements|checksums?)([-_.].*)?"
)


def is_never_corpus(name: PurePath, file: CorpusFile) -> bool:
    """Whether a file is empty, hidden, a marker, a README, a backup or a picture. `name` is its path."""
    if not file.size or any(map(TOOL_FOLDERS.fullmatch, name.parent.parts)):
        return True
    return bool(_NEVER_CORPUS.fullmatch(file.name.lower()) or _MEDIA.fullmatch(file.ending))


def looks_like_side_file(file: CorpusFile, settings: CorpusSettings) -> bool:
    """Whether a file looks like a program, a note on the corpus, a tool's record, or binary data."""
    name = file.name.lower()
    if _CODE.fullmatch(file.ending) or _NOTES.fullmatch(name) or re.fullmatch(r"_[^.]*(\.json)?", name):
        return True
    if file.ending == ".json":
        return _is_one_object(file, settings)
    if file.ending in FORMATS or DOCUMENTS.fullmatch(file.ending) or settings.format == "parquet":
        return False
    start = _start(file, settings, 4096)
    is_wide_text = start.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in "a".encode(settings.encoding)
    return b"\0" in start and not is_wide_text


def _is_one_object(file: CorpusFile, settings: CorpusSettings) -> bool:
    """Whether a JSON file is one object without the column of texts, as a dataset's description is."""
    with suppress(ValueError, RecursionError):
        value = json.loads(_start(file, settings, 1 << 16))
        return isinstance(value, dict) and (settings.column or "text") not in value
    return False


def _start(file: CorpusFile, settings: CorpusSettings, size: int) -> bytes:
    with reading(file, settings), file.open() as stream:
        return stream.read(size)

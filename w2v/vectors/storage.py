"""Writing and reading a model folder. docs/formats.md describes its files."""

import codecs
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from w2v.corpus.tokenizers import NAMES, RULES_VERSION, Tokenizer
from w2v.errors import FormatError
from w2v.io.atomic import Output, new_folder
from w2v.tables.ngrams import Ngrams
from w2v.vectors.generations import Generations
from w2v.vectors.subwords import Subwords

FORMAT_VERSION = 3
DESCRIPTION = "model.json"
VOCABULARY = "vocabulary.json"
TABLES = "tables.safetensors"
TOKENIZER = "tokenizer.json"
LABELS = "labels.json"
"""The file in a run folder, beside `model/`, that gives the keys readable names."""

_DTYPES = {"buckets": "<i4", "links": "<i4", "generations": "<i4", "met": "u1"}
"""The types of the tables that do not hold float32."""
_OPTIONAL_TABLES = ("V", "nodes", "links")
_SAFETENSORS_NAMES = {"int32": "I32", "float32": "F32", "uint8": "U8"}

Fields = dict[str, Any]
"""A `Model`'s fields by name."""


def _is_saved_model(folder: Path) -> bool:
    """Whether a folder holds a model's description, and no `tokenizer.json` but that model's own."""
    description = json.loads((folder / DESCRIPTION).read_bytes())
    may_have_tokenizer = description["tokenizer"] == "huggingface"
    return "format_version" in description and (may_have_tokenizer or not (folder / TOKENIZER).exists())


_SAVED_MODEL = Output("a saved model", _is_saved_model, (DESCRIPTION, VOCABULARY, TABLES, TOKENIZER))


def write_model(folder: Path, fields: Fields, force: bool) -> None:
    """Write a model folder in the current format. An older one is replaced only once this one is whole."""
    from safetensors.numpy import save_file

    tokenizer = fields["tokenizer"]
    subwords = fields["subwords"]
    tables = {name: fields[name] for name in ("W", *_OPTIONAL_TABLES)}
    vocabulary: dict[str, Any] = {"words": fields["words"], "counts": fields["counts"].tolist()}
    description = {
        "format_version": FORMAT_VERSION,
        "tokenizer": tokenizer.name,
        "tokenizer_version": tokenizer.version,
        "info": fields["info"],
    }
    if tokenizer.name == "korean" and tokenizer.definition:
        description["tokenizer_options"] = tokenizer.definition
    if subwords:
        description["ngrams"] = asdict(subwords.ngrams)
        description["ngram_encoding"] = subwords.encoding
        tables |= {"ngrams": subwords.table, "buckets": subwords.buckets, "blank": subwords.blank}
    if generations := fields["generations"]:
        tables |= {"generations": generations.of_keys, "met": generations.met}
    if tokenizer.phrases:
        vocabulary["phrases"] = tokenizer.phrases
    arrays = {
        name: np.ascontiguousarray(table, _dtype(name)) for name, table in tables.items() if table is not None
    }
    with new_folder(folder, _SAVED_MODEL, force, fields["sources"]) as new:
        _write_json(new / DESCRIPTION, description, indent=2)
        _write_json(new / VOCABULARY, vocabulary)
        save_file(arrays, new / TABLES)
        shutil.copymode(new / DESCRIPTION, new / TABLES)  # safetensors makes its file private
        if tokenizer.name == "huggingface":
            (new / TOKENIZER).write_bytes(tokenizer.definition.encode())


def find_model(path: Path) -> Path:
    """The model folder, given either that folder or the folder of its run."""
    for folder in (path, path / "model"):
        if (folder / DESCRIPTION).is_file():
            return folder
    if path.is_file():
        raise FormatError(f"{path} is a file, not a run. Open a vector file with w2v.load_vectors.")
    if not path.exists():
        raise FormatError(f"{path} does not exist.")
    runs = sorted(str(file.parent.parent) for file in path.glob(f"*/model/{DESCRIPTION}"))
    hint = f"Runs inside it: {', '.join(runs[-5:])}" if runs else "Has the run finished?"
    raise FormatError(f"{path} holds no saved model (model/{DESCRIPTION}). {hint}")


def read_model(folder: Path) -> Fields:
    """Read a model folder of any released format. Raises FormatError if it is damaged or too new."""
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        version = description["format_version"]
        if version in range(1, FORMAT_VERSION + 1):
            return _read_parts(folder, description)
    except (OSError, ValueError, TypeError, LookupError, OverflowError, SafetensorError) as error:
        raise FormatError(f"The model in {folder} is damaged: {type(error).__name__}: {error}") from error
    raise FormatError(
        f"The model in {folder} has format version {version!r}, and this w2v reads up to version "
        f"{FORMAT_VERSION}. Upgrade w2v to open it."
    )


def _read_parts(folder: Path, description: dict[str, Any]) -> Fields:
    """Read any format. A later format only adds entries, so an older one simply lacks them."""
    vocabulary = json.loads((folder / VOCABULARY).read_bytes())
    words = vocabulary["words"]
    counts = np.array(vocabulary["counts"], np.int64)
    if not isinstance(words, list) or set(map(type, words)) != {str}:
        raise ValueError(f"the words in {VOCABULARY} are not a list of strings")
    tokenizer = _read_tokenizer(folder, description, vocabulary)
    tables = _map_tables(folder / TABLES)
    return {
        "words": words,
        "counts": counts,
        "tokenizer": tokenizer,
        "subwords": _read_subwords(description, tables),
        "info": dict(description["info"]),
        "sources": tuple((folder / name).absolute() for name in (VOCABULARY, TABLES)),
        "W": tables["W"],
        "generations": Generations(tables["generations"], tables["met"]) if "met" in tables else None,
        **{name: tables.get(name) for name in _OPTIONAL_TABLES},
    }


def _read_tokenizer(folder: Path, description: dict[str, Any], vocabulary: dict[str, Any]) -> Tokenizer:
    name = description["tokenizer"]
    if name not in (*NAMES, "keys"):
        raise ValueError(f"{DESCRIPTION} names the unknown tokenizer {name!r}")
    version = description.get("tokenizer_version", 1)
    if version not in range(1, RULES_VERSION + 1):
        raise ValueError(f"{DESCRIPTION} names tokenizer version {version!r}, which may need a newer w2v")
    definition = description.get("tokenizer_options")
    if name == "huggingface":
        definition = (folder / TOKENIZER).read_bytes().decode()
    return Tokenizer(name, definition, version, vocabulary.get("phrases", ()))


def _read_subwords(description: dict[str, Any], tables: dict[str, np.ndarray]) -> Subwords | None:
    if "ngrams" not in description:
        return None
    ngrams = Ngrams(**description["ngrams"])
    buckets = tables.get("buckets")
    rows = ngrams.buckets if buckets is None else len(buckets)
    if tables["ngrams"].shape != (rows, tables["W"].shape[-1]):
        raise ValueError("the table of n-grams does not fit the buckets")
    encoding = codecs.lookup(description.get("ngram_encoding", "utf-8")).name
    return Subwords(ngrams, tables["ngrams"], buckets, tables.get("blank"), encoding)


def _dtype(table: str) -> np.dtype:
    return np.dtype(_DTYPES.get(table, "<f4"))


def _map_tables(file: Path) -> dict[str, np.ndarray]:
    """Memory-map the tables. safetensors only checks the file, since it would copy each into memory."""
    with safe_open(file, "numpy") as checked:
        names = checked.keys()
    raw = np.asarray(np.memmap(file, np.uint8, "r"))
    data_start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header = json.loads(raw[8:data_start].tobytes())
    tables = {}
    for name in names:
        dtype = _dtype(name)
        if header[name]["dtype"] != _SAFETENSORS_NAMES[dtype.name]:
            raise ValueError(f"table {name} is not {dtype}")
        start, end = header[name]["data_offsets"]
        tables[name] = raw[data_start + start : data_start + end].view(dtype).reshape(header[name]["shape"])
    return tables


def _write_json(file: Path, data: object, indent: int | None = None) -> None:
    # A lone surrogate, which UTF-8 cannot hold, becomes its JSON escape.
    text = json.dumps(data, ensure_ascii=False, indent=indent) + "\n"
    file.write_bytes(text.encode("utf-8", "backslashreplace"))

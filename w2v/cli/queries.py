"""The query commands of `w2v`. Each returns its answer twice: as JSON data, and as text to print."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from w2v.errors import FormatError, SettingsError
from w2v.io.text import as_typed, name_keys, visible
from w2v.vectors.files.writing import checked_format
from w2v.vectors.formats import load_vectors, write_vectors
from w2v.vectors.keys import UnknownWordError
from w2v.vectors.model import Model, load
from w2v.vectors.queries import Neighbours, Vectors

Answer = tuple[Any, str]


def open_source(source: str, arguments: Namespace) -> Model:
    path = Path(source).expanduser()
    if path.is_dir() or not path.exists():
        if arguments.limit:
            warnings.warn(f"--limit is for vector files: all of {source} is used.", stacklevel=1)
        return load(path)
    options = {name: getattr(arguments, name) for name in ("limit", "encoding", "unicode_errors")}
    return Model.from_vectors(load_vectors(path, arguments.input_format, **options))


def similar(arguments: Namespace) -> Answer:
    vectors, words = _vectors(arguments), arguments.words
    queries = [_text_vector(vectors, text) for text in words] if arguments.text else words
    found = vectors.most_similar_batch(queries, **_search(vectors, arguments))
    titles = words if arguments.text else [_key(vectors, word) for word in words]
    data = {word: _records(neighbours, "cosine") for word, neighbours in zip(words, found, strict=True)}
    return data, "\n\n".join(map(_listing, titles, found))


def analogy(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    a, b, c = (_key(vectors, word) for word in (arguments.a, arguments.b, arguments.c))
    solve = vectors.most_similar if arguments.method == "add" else vectors.most_similar_cosmul
    found = solve([b, c], [a], **_search(vectors, arguments))
    return _records(found, "score"), _listing(f"{a} : {b} :: {c} : ?", found)


def similarity(arguments: Namespace) -> Answer:
    cosine = _vectors(arguments).similarity(*arguments.words)
    return {"cosine": cosine}, f"{cosine:.4f}"


def odd(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    if len(arguments.words) < 3:
        raise SettingsError("An odd one out needs at least three words.")
    word = str(vectors.doesnt_match([_key(vectors, word) for word in arguments.words]))
    return {"word": word}, visible(word)


def vector(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    found = [_text_vector(vectors, text) for text in arguments.words]
    data = {text: row.tolist() for text, row in zip(arguments.words, found, strict=True)}
    return data, "\n".join(" ".join(map(str, row)) for row in found)


def context(arguments: Namespace) -> Answer:
    model = open_source(arguments.source, arguments)
    words = [model.words[model.keys.row(word)] for word in arguments.words]
    found = model.predict_output_word(words, arguments.topn)
    return _records(found, "probability"), _listing(" ".join(words), found, digits=5)


def export(arguments: Namespace) -> Answer:
    output, source = Path(arguments.output).expanduser(), Path(arguments.source).expanduser()
    format = checked_format(output, arguments.format)
    if output.exists() and source.exists() and output.samefile(source):
        raise SettingsError(f"{output} is the source. Choose another name for the output.")
    vectors = _vectors(arguments)
    skipped = write_vectors(
        vectors, output, format, unwritable="skip" if arguments.skip_unwritable else "error"
    )
    if skipped:
        warnings.warn(f"left out {name_keys(skipped, 20)}. --json lists them all.", stacklevel=1)
    rows, dim = len(vectors) - len(skipped), vectors.vector_size
    data = {"path": str(output), "format": format, "words": rows, "dim": dim, "skipped": skipped}
    return data, visible(f"Wrote {rows:,} vectors of dim {dim} to {output} ({format}).")


def info(arguments: Namespace) -> Answer:
    model = open_source(arguments.source, arguments)
    strategy = model.checked_strategy(arguments.strategy)
    facts = {
        "words": len(model.words),
        "dim": model.dim * (2 if strategy == "concat" else 1),
        "tokens": int(model.counts.sum()) or None,
        "tokenizer": model.tokenizer.name,
        "strategy": strategy,
        "strategies": list(model.strategies),
        "first_words": model.words[:10],
    }
    lines = dict(as_typed(facts | {key: value for key, value in model.info.items() if key not in facts}))
    width = max(map(len, lines))
    return facts | {"info": model.info}, "\n".join(visible(f"{k:<{width}}  {v}") for k, v in lines.items())


def _vectors(arguments: Namespace) -> Vectors:
    return open_source(arguments.source, arguments).vectors(arguments.strategy, arguments.center)


def _key(vectors: Vectors, word: str) -> str:
    return vectors.words[vectors.get_index(word)]


def _text_vector(vectors: Vectors, text: str) -> np.ndarray:
    tokens = vectors.tokens(text)
    unknown = [token for token in tokens if token not in vectors.key_to_index]
    if len(unknown) == len(tokens):
        raise UnknownWordError(text, vectors.words, tokens)
    if unknown:
        warnings.warn(f"not in the vocabulary, and left out: {name_keys(unknown)}.", stacklevel=1)
    return vectors.get_mean_vector(text, pre_normalize=False)


def _search(vectors: Vectors, arguments: Namespace) -> dict[str, Any]:
    among = arguments.among
    if arguments.among_file:
        try:
            lines = Path(arguments.among_file).expanduser().read_text(encoding="utf-8-sig").split("\n")
        except UnicodeError as error:
            raise FormatError(f"{arguments.among_file} is not UTF-8 text. Save it as UTF-8.") from error
        among = [*(among or ()), *filter(None, map(str.strip, lines))]
    if among is not None:
        unknown = [key for key in among if key not in vectors]
        if len(unknown) == len(among):
            raise SettingsError(f"None of the keys to search is in the vocabulary: {name_keys(unknown)}")
        if unknown:
            warnings.warn(f"not in the vocabulary, and not searched: {name_keys(unknown)}.", stacklevel=1)
    return {"topn": arguments.topn, "restrict_vocab": arguments.restrict_vocab, "among": among}


def _records(found: Neighbours, measure: str) -> list[dict[str, Any]]:
    return [{"word": word, measure: score} for word, score in found]


def _listing(title: str, found: Neighbours, digits: int = 3) -> str:
    """The score comes first, so the columns line up in any script."""
    lines = [f" {score: .{digits}f}  {visible(word)}" for word, score in found]
    return "\n".join([visible(title), *lines])

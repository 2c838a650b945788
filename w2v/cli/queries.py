"""Every subcommand of `w2v` but `evaluate`. Each function has the name of its subcommand."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from w2v.cli.listings import labels_for, listing, records
from w2v.cli.sources import open_source
from w2v.errors import FormatError, SettingsError
from w2v.io.text import as_typed, labelled, name_keys, visible
from w2v.vectors.files.precision import check_dtype
from w2v.vectors.files.writing import checked_format
from w2v.vectors.formats import write_vectors
from w2v.vectors.keys import UnknownWordError, warn_left_out
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors

Answer = tuple[Any, str]
"""A command's answer twice: as JSON data, and as text to print."""


def similar(arguments: Namespace) -> Answer:
    """List the nearest words to each word, or to each text's mean vector."""
    vectors = _vectors(arguments)
    words = arguments.words
    queries = [_text_vector(vectors, text) for text in words] if arguments.text else words
    options = _search_options(vectors, arguments)
    if len(queries) == 1:  # a batch would pass over a zero vector with a warning
        answers = [vectors.most_similar(queries, **options)]
    else:
        answers = vectors.most_similar_batch(queries, **options)
    titles = words if arguments.text else [spelled(vectors, word) for word in words]
    labels = labels_for(arguments)
    data = {}
    listings = []
    for word, title, neighbours in zip(words, titles, answers, strict=True):
        data[word] = records(neighbours, "cosine", labels)
        listings.append(listing(labelled(title, labels), neighbours, labels))
    return data, "\n\n".join(listings)


def analogy(arguments: Namespace) -> Answer:
    """List the best answers to: a is to b as c is to what?"""
    vectors = _vectors(arguments)
    a, b, c = (spelled(vectors, word) for word in (arguments.a, arguments.b, arguments.c))
    solve = vectors.most_similar if arguments.method == "add" else vectors.most_similar_cosmul
    ranked = solve([b, c], [a], **_search_options(vectors, arguments))
    labels = labels_for(arguments)
    return records(ranked, "score", labels), listing(f"{a} : {b} :: {c} : ?", ranked, labels)


def similarity(arguments: Namespace) -> Answer:
    """Give the cosine between two words."""
    vectors = _vectors(arguments)
    cosine = vectors.similarity(*(spelled(vectors, word) for word in arguments.words))
    return {"cosine": cosine}, f"{cosine:.4f}"


def odd(arguments: Namespace) -> Answer:
    """Name the word that fits the others least."""
    vectors = _vectors(arguments)
    if len(arguments.words) < 3:
        raise SettingsError("An odd one out needs at least three words.")
    word = str(vectors.doesnt_match([spelled(vectors, word) for word in arguments.words]))
    return {"word": word}, visible(labelled(word, labels_for(arguments)))


def vector(arguments: Namespace) -> Answer:
    """Give the vector of each word, or the mean vector of each text."""
    vectors = _vectors(arguments)
    rows = [_text_vector(vectors, text) for text in arguments.words]
    data = {text: row.tolist() for text, row in zip(arguments.words, rows, strict=True)}
    return data, "\n".join(" ".join(map(str, row)) for row in rows)


def context(arguments: Namespace) -> Answer:
    """List the words that the model predicts near the given ones."""
    model = open_source(arguments.source, arguments)
    words = [model.words[model.keys.row(word)] for word in arguments.words]
    ranked = model.predict_output_word(words, arguments.topn)
    labels = labels_for(arguments)
    return records(ranked, "probability", labels), listing(" ".join(words), ranked, labels, digits=5)


def recommend(arguments: Namespace) -> Answer:
    """List the likeliest next items after one history, or after each history in a file."""
    if bool(arguments.words) == bool(arguments.histories):
        raise SettingsError("Give the items of one history, or --histories FILE.")
    model = open_source(arguments.source, arguments)
    labels = labels_for(arguments)
    histories = [arguments.words]
    if arguments.histories:
        histories = _read_histories(arguments.histories, model)
    answers = model.recommend(
        histories,
        arguments.topn,
        last=arguments.last,
        keep_seen=arguments.keep_seen,
        cosine_weight=arguments.cosine_weight,
    )
    data = []
    listings = []
    for history, items in zip(histories, answers, strict=True):
        title = ", ".join(labelled(key, labels) for key in history[-arguments.last :])
        found = records(items, "probability", labels)
        if not _has_known_item(model, history):
            title = f"{title} (no known item, so these are the most popular)".lstrip()
            found = [record | {"popular": True} for record in found]
        data.append(found)
        listings.append(listing(title, items, labels, digits=5))
    text = "\n\n".join(listings)
    return (data, text) if arguments.histories else (data[0], text)


def neighbors(arguments: Namespace) -> Answer:
    """Write every key's nearest neighbours to a file. Only `--labels` adds labels to it."""
    from w2v.vectors.neighbors import check_output, write_neighbors

    output = _output(arguments)
    check_output(output, arguments.force)  # before the source is read, which may take long
    vectors = _vectors(arguments)
    labels = None
    if arguments.labels:
        labels = labels_for(arguments)
        vectors.sources += (Path(arguments.labels).expanduser(),)
    rows = write_neighbors(vectors, output, arguments.topn, arguments.device, labels, force=arguments.force)
    return {"path": str(output), "rows": rows}, visible(f"Wrote {rows:,} neighbours to {output}.")


def export(arguments: Namespace) -> Answer:
    """Write the vectors in another tool's format."""
    output = _output(arguments)
    format = checked_format(output, arguments.format, arguments.force)  # before the source is read
    check_dtype(arguments.dtype, format)
    model = open_source(arguments.source, arguments)
    vectors = model.vectors(arguments.strategy, arguments.center or None)
    info = model.info
    if arguments.strategy or arguments.center:
        info = info | {"strategy": model.checked_strategy(arguments.strategy), "center": arguments.center}
    skipped = write_vectors(
        vectors,
        output,
        format,
        unwritable="skip" if arguments.skip_unwritable else "error",
        force=arguments.force,
        limit=arguments.limit,
        dtype=arguments.dtype,
        pooling=arguments.pooling,
        info=info,
    )
    if skipped:
        warnings.warn(f"left out {name_keys(skipped, 20)}. --json lists them all.", stacklevel=1)
    rows = len(vectors.words[: arguments.limit]) - len(skipped)
    dim = vectors.vector_size
    data = {"path": str(output), "format": format, "words": rows, "dim": dim, "skipped": skipped}
    return data, visible(f"Wrote {rows:,} vectors of dim {dim} to {output} ({format}).")


def info(arguments: Namespace) -> Answer:
    """Describe a model: its size, tokenizer, strategies and recorded settings."""
    model = open_source(arguments.source, arguments)
    strategy = model.checked_strategy(arguments.strategy)
    facts: dict[str, Any] = {
        "words": len(model.words),
        "dim": model.dim * (2 if strategy == "concat" else 1),
        "tokens": int(model.counts.sum()) or None,
        "tokenizer": model.tokenizer.name,
        "strategy": strategy,
        "strategies": list(model.strategies),
        "first_words": model.words[:10],
    }
    if model.subwords:
        facts["ngrams"] = vars(model.subwords.ngrams) | {"stored": len(model.subwords.table)}
    if model.tokenizer.phrases:
        facts["phrases"] = sum(map(len, model.tokenizer.phrases))
    recorded = {key: value for key, value in model.info.items() if key not in facts}
    shown = dict(as_typed(facts | recorded))
    width = max(map(len, shown))
    lines = [visible(f"{key:<{width}}  {value}") for key, value in shown.items()]
    return facts | {"info": model.info}, "\n".join(lines)


def _read_histories(path: str, model: Model) -> list[list[str]]:
    """The histories in a file. One in which the model knows no item was misread, and is refused."""
    from w2v.corpus.sources.local import read_rows
    from w2v.vectors.histories import histories_in

    histories = histories_in(read_rows(path), model.words)
    items = [key for history in histories for key in history]
    if items and not _has_known_item(model, items):
        raise SettingsError(
            f"None of the items in {path} is in the vocabulary: {name_keys(items)}. "
            "Separate a history's items by spaces or tabs, or give lists in JSON Lines."
        )
    return histories


def _has_known_item(model: Model, history: list[str]) -> bool:
    return any(model.keys.find(key) is not None for key in history)


def _output(arguments: Namespace) -> Path:
    """The path to write, which must not be the source."""
    output = Path(arguments.output).expanduser()
    source = Path(arguments.source).expanduser()
    if output.exists() and source.exists() and output.samefile(source):
        raise SettingsError(f"{output} is the source. Choose another name for the output.")
    return output


def _vectors(arguments: Namespace) -> Vectors:
    return open_source(arguments.source, arguments).vectors(arguments.strategy, arguments.center or None)


def spelled(vectors: Vectors, word: str) -> str:
    """The word as the vocabulary spells it. A word that can only be composed stays, with a warning."""
    if word not in vectors and vectors.has_vector_for(word):
        note = "" if vectors[word].any() else " None of them was trained, so it is zero."
        warnings.warn(
            f"{word!r} is not in the vocabulary. Its vector is composed from its parts.{note}", stacklevel=1
        )
        return word
    return vectors.words[vectors.get_index(word)]


def _text_vector(vectors: Vectors, text: str) -> np.ndarray:
    """The mean vector of a text's tokens. Unknown ones give a warning, or an error if all are unknown."""
    tokens = vectors.tokens(text)
    if lost := vectors.lost_words(text):
        warnings.warn(
            f"the model's tokenizer drops the symbols of {name_keys(lost)}. "
            f"The text is looked up as {name_keys(tokens, 20)}.",
            stacklevel=1,
        )
    if vectors.subwords:  # every token has a vector, and `spelled` warns of those that are composed
        tokens = [spelled(vectors, token) for token in tokens]
        unknown = []
    else:
        unknown = [token for token in tokens if token not in vectors.key_to_index]
    if len(unknown) == len(tokens):
        raise UnknownWordError(text, vectors.words, tokens)
    warn_left_out(unknown)
    return vectors.get_mean_vector(text, pre_normalize=False)


def _search_options(vectors: Vectors, arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments of a search: how many words to list, and among which to look."""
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

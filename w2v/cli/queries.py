"""The query commands of `w2v`. Each returns its answer twice: as JSON data, and as text to print."""

import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from w2v.cli.listings import labels, listing, records
from w2v.errors import FormatError, SettingsError
from w2v.io.text import as_typed, labelled, name_keys, visible
from w2v.vectors.files.writing import checked_format
from w2v.vectors.formats import load_vectors, write_vectors
from w2v.vectors.keys import UnknownWordError
from w2v.vectors.model import Model, load
from w2v.vectors.queries import Vectors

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
    names = labels(arguments)
    data = {word: records(neighbours, "cosine", names) for word, neighbours in zip(words, found, strict=True)}
    return data, "\n\n".join(
        listing(labelled(t, names), own, names) for t, own in zip(titles, found, strict=True)
    )


def analogy(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    a, b, c = (_key(vectors, word) for word in (arguments.a, arguments.b, arguments.c))
    solve = vectors.most_similar if arguments.method == "add" else vectors.most_similar_cosmul
    found = solve([b, c], [a], **_search(vectors, arguments))
    names = labels(arguments)
    return records(found, "score", names), listing(f"{a} : {b} :: {c} : ?", found, names)


def similarity(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    cosine = vectors.similarity(*(_key(vectors, word) for word in arguments.words))
    return {"cosine": cosine}, f"{cosine:.4f}"


def odd(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    if len(arguments.words) < 3:
        raise SettingsError("An odd one out needs at least three words.")
    word = str(vectors.doesnt_match([_key(vectors, word) for word in arguments.words]))
    return {"word": word}, visible(labelled(word, labels(arguments)))


def vector(arguments: Namespace) -> Answer:
    vectors = _vectors(arguments)
    found = [_text_vector(vectors, text) for text in arguments.words]
    data = {text: row.tolist() for text, row in zip(arguments.words, found, strict=True)}
    return data, "\n".join(" ".join(map(str, row)) for row in found)


def context(arguments: Namespace) -> Answer:
    model = open_source(arguments.source, arguments)
    words = [model.words[model.keys.row(word)] for word in arguments.words]
    found = model.predict_output_word(words, arguments.topn)
    names = labels(arguments)
    return records(found, "probability", names), listing(" ".join(words), found, names, digits=5)


def recommend(arguments: Namespace) -> Answer:
    if bool(arguments.words) == bool(arguments.histories):
        raise SettingsError("Give the items of one history, or --histories FILE.")
    model, names, histories = open_source(arguments.source, arguments), labels(arguments), [arguments.words]
    if arguments.histories:
        from w2v.corpus.sources.local import read_sequences

        histories = read_sequences(arguments.histories)
    found = model.recommend(histories, arguments.topn, last=arguments.last, keep_seen=arguments.keep_seen)
    data = [records(own, "probability", names) for own in found]
    titles = (", ".join(labelled(key, names) for key in own[-arguments.last :]) for own in histories)
    text = "\n\n".join(listing(title, own, names, digits=5) for title, own in zip(titles, found, strict=True))
    return data if arguments.histories else data[0], text


def neighbors(arguments: Namespace) -> Answer:
    from w2v.vectors.neighbors import write_neighbors

    output = _output(arguments)
    rows = write_neighbors(
        _vectors(arguments),
        output,
        arguments.topn,
        arguments.device,
        labels(arguments) if arguments.labels else None,
    )
    return {"path": str(output), "rows": rows}, visible(f"Wrote {rows:,} neighbours to {output}.")


def export(arguments: Namespace) -> Answer:
    format = checked_format(output := _output(arguments), arguments.format)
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
    lines = dict(as_typed(facts | {key: value for key, value in model.info.items() if key not in facts}))
    width = max(map(len, lines))
    return facts | {"info": model.info}, "\n".join(visible(f"{k:<{width}}  {v}") for k, v in lines.items())


def _output(arguments: Namespace) -> Path:
    output, source = Path(arguments.output).expanduser(), Path(arguments.source).expanduser()
    if output.exists() and source.exists() and output.samefile(source):
        raise SettingsError(f"{output} is the source. Choose another name for the output.")
    return output


def _vectors(arguments: Namespace) -> Vectors:
    return open_source(arguments.source, arguments).vectors(arguments.strategy, arguments.center)


def _key(vectors: Vectors, word: str) -> str:
    if word not in vectors and vectors.has_vector_for(word):
        blank = "" if vectors[word].any() else " None of them was trained, so it is zero."
        warnings.warn(
            f"{word!r} is not in the vocabulary. Its vector is composed from its parts.{blank}", stacklevel=1
        )
        return word
    return vectors.words[vectors.get_index(word)]


def _text_vector(vectors: Vectors, text: str) -> np.ndarray:
    tokens = vectors.tokens(text)
    unknown = [token for token in tokens if token not in vectors.key_to_index]
    if vectors.subwords:
        unknown, tokens = [], [_key(vectors, token) for token in tokens]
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

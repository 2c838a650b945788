"""The arguments of the `w2v` command."""

import argparse
from typing import NoReturn

from w2v.io.text import visible
from w2v.version import __version__

_POOLING = "mean, sif or whitened (default: the run's choice, or whitened)"
_SOURCE = "a run folder, a model folder, or a word2vec, GloVe, Parquet or fastText file"


class _Parser(argparse.ArgumentParser):
    """A parser that escapes the arguments which its errors repeat."""

    def error(self, message: str) -> NoReturn:
        super().error(visible(message))


def make_parser() -> argparse.ArgumentParser:
    """The parser of `w2v` and all its subcommands."""
    parser = _Parser(
        prog="w2v",
        description="Query, score and export word vectors. To train them, run w2v-train.",
        epilog="A word that starts with a dash goes after `--`.",
    )
    parser.add_argument("--version", action="version", version=f"w2v {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, sources: str | None = None) -> argparse.ArgumentParser:
        """Add a subcommand with the options that most share. `sources` is the `nargs` of SOURCE."""
        sub = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        sub.add_argument("source", metavar="SOURCE", nargs=sources, help=_SOURCE)
        sub.add_argument("--json", action="store_true", help="print JSON")
        if name in ("similar", "analogy", "odd", "context", "recommend", "neighbors"):
            default = "none" if name == "neighbors" else "the run's"
            sub.add_argument("--labels", metavar="FILE", help=f"keys and their names (default: {default})")
            sub.add_argument("--benchmark-encoding", metavar="NAME", help="of --labels (default: --encoding)")
        if name in ("neighbors", "export", "plot", "encode"):
            sub.add_argument("--force", action="store_true", help="replace an OUTPUT that w2v did not write")
        if name not in ("context", "recommend"):
            default = "all" if name == "evaluate" else "the run's choice"
            sub.add_argument("--strategy", help=f"W, V, concat, mean or sum (default: {default})")
            sub.add_argument("--center", action="store_true", help="subtract the mean vector from each")
        _reading_options(sub)
        return sub

    similar = command("similar", "the nearest words to each word")
    similar.add_argument("words", metavar="WORD", nargs="+")
    similar.add_argument("--text", action="store_true", help="each WORD is a text: use its mean vector")
    _search_options(similar)

    analogy = command("analogy", "A is to B as C is to what? (man king woman gives queen)")
    for name in "abc":
        analogy.add_argument(name, metavar=name.upper())
    analogy.add_argument(
        "--method", choices=("add", "mul"), default="add", help="3CosAdd (default) or 3CosMul"
    )
    _search_options(analogy)

    similarity = command("similarity", "the cosine between two words")
    similarity.add_argument("words", metavar="WORD", nargs=2)

    odd = command("odd", "the word that fits the others least")
    odd.add_argument("words", metavar="WORD", nargs="+")

    vector = command("vector", "the vector of a word, or the mean vector of a text")
    vector.add_argument("words", metavar="TEXT", nargs="+")

    add = command("context", "likely words near the given ones, from W and V").add_argument
    add("words", metavar="WORD", nargs="+")
    add("-n", "--topn", type=_positive, default=10, metavar="N", help="how many (default: 10)")

    add = command("recommend", "the likeliest next items after a history").add_argument
    add("words", metavar="ITEM", nargs="*", help="oldest first")
    add("--histories", metavar="FILE", help="many histories: one a line, or lists in JSON Lines or Parquet")
    add("-n", "--topn", type=_positive, default=10, metavar="N", help="how many (default: 10)")
    add("--last", type=_positive, default=5, metavar="N", help="how many items predict (default: 5)")
    add(
        "--cosine-weight",
        type=float,
        metavar="X",
        help="0 gives calibrated probabilities (default: the model's)",
    )
    add("--keep-seen", action="store_true", help="recommend items of the history too")

    add = command("neighbors", "write every key's exact nearest neighbours").add_argument
    add("output", metavar="OUTPUT", help="a .parquet or .csv file")
    add("-n", "--topn", type=_positive, default=10, metavar="N", help="for each key (default: 10)")
    add("--device", choices=("auto", "cpu", "gpu"), default="auto", help="default: a GPU if there is one")

    evaluate = command("evaluate", "scores on benchmarks, and the differences between sources", sources="+")
    _evaluate_options(evaluate)

    add = command("export", "write the vectors for another tool").add_argument
    add("output", metavar="OUTPUT", help="a file, packed if named .gz, .bz2, .xz, .zst or .zip; or a folder")
    add(
        "--format",
        help="binary, text, glove, parquet, projector, fasttext or model2vec (default: by the name)",
    )
    add("--dtype", default="float32", help="float32 (default), float16 or int8")
    add("--pooling", help=f"for model2vec: {_POOLING}")
    add("--skip-unwritable", action="store_true", help="leave out keys the format cannot hold")

    add = command("encode", "write a vector for each text of a corpus").add_argument
    add("input", metavar="INPUT", help="a file, a folder or a glob, as for corpus.path")
    add("output", metavar="OUTPUT", help="a .npy or .parquet file")
    add(
        "settings",
        metavar="corpus.KEY=VALUE",
        nargs="*",
        help="how to read INPUT, such as corpus.encoding=cp949",
    )
    add("--column", help="the column of texts (default: text, or the only one)")
    add("--pooling", help=_POOLING)

    add = command("plot", "a map of the given words and their neighbours").add_argument
    add("output", metavar="OUTPUT", help="a .html, .svg, .pdf or .png file")
    add("words", metavar="WORD", nargs="+")
    add("-n", "--topn", type=_not_negative, default=8, metavar="N", help="neighbours of each (default: 8)")

    command("info", "the size, tokenizer and settings of a model")

    summary = "list the cached corpora, or remove them"
    description = "List the cached corpora, or remove them. Remove none that a run is training on."
    _cache_options(commands.add_parser("cache", help=summary, description=description))
    return parser


def _cache_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", nargs="?", help="a corpus.cache (default: ~/.cache/w2v)")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--clear", action="store_true", help="remove every entry that can be made again")
    add("--remove", action="append", default=[], metavar="KEY", help="remove this entry; repeatable")


def _search_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-n", "--topn", type=_positive, default=10, metavar="N", help="how many (default: 10)")
    add("--restrict-vocab", type=_positive, metavar="N", help="search only the N most frequent words")
    add("--among", nargs="+", action="extend", metavar="KEY", help="search only these keys")
    add("--among-file", metavar="FILE", help="search only the keys in this UTF-8 file, one a line")


def _evaluate_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--similarity",
        action="append",
        default=[],
        metavar="FILE",
        help="word pairs with ratings; repeatable",
    )
    add("--analogy", action="append", default=[], metavar="FILE", help="four words a line; repeatable")
    add("--sequences", metavar="FILE", help="test sequences, whose last items are to be predicted")
    add("--classes", metavar="FILE", help="keys and their classes, which are to be predicted")
    add("--texts", metavar="FILE", help="a table of text and label, which is to be predicted")
    add("--pairs", metavar="FILE", help="a table of query and document, which is to be found")
    add("--columns", nargs=2, default=(), metavar="NAME", help="those two columns, if they have other titles")
    add("-k", type=_positive, default=10, metavar="N", help="of a hit rate or a recall (default: 10)")
    add("--benchmark-encoding", default="utf-8", metavar="NAME", help="of those files (default: utf-8)")
    add("--no-builtin", action="store_true", help="skip WordSim-353, SimLex-999 and the Google analogies")
    add(
        "--shared",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="score only the items that every source covers (the default)",
    )
    add("--table", choices=("markdown", "latex", "csv"), help="print the table in this format")
    add("--half", choices=("search", "report"), help="score one half of each benchmark")
    add("--analogy-vocabulary", type=_positive, default=30_000, metavar="N", help="default: 30000 words")


def _reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("when SOURCE is a file").add_argument
    add("--input-format", help="binary, text, glove, parquet or fasttext (default: by the content)")
    add(
        "--limit",
        type=_positive,
        metavar="N",
        help="read only the first N vectors; export also takes it for a run",
    )
    add("--encoding", default="utf-8", metavar="NAME", help="of its keys (default: utf-8)")
    add(
        "--unicode-errors", default="strict", metavar="NAME", help="backslashreplace keeps keys that were cut"
    )


def _not_negative(text: str) -> int:
    return 0 if text == "0" else _positive(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) < 1 << 62:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)

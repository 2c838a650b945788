"""gensim, with a `Word2Vec` and a `FastText` that train on our kernel: `import w2v.gensim as gensim`.

The names of `gensim.models` are here too, as in `from w2v.gensim import Word2Vec, Phrases`. The code is in
`w2v.dropin`.
"""

import typing as _typing

from w2v.dropin.collector import paused_collector as _paused_collector

with _paused_collector():
    import gensim as _gensim
    from gensim.models.word2vec import LineSentence, PathLineSentences, Text8Corpus

    from w2v.dropin import mirror as _mirror
    from w2v.dropin.classes import FastText, Word2Vec

__all__ = ["FastText", "LineSentence", "PathLineSentences", "Text8Corpus", "Word2Vec"]
__all__ += sorted({*_mirror.public_names(_gensim), *_mirror.public_names(_gensim.models)} - {*__all__})
__version__ = _gensim.__version__
__path__: list[str] = []  # makes this a package, whose modules only the mirror finds
_mirror.install()


def __getattr__(name: str) -> _typing.Any:
    for module in (_gensim, _gensim.models):
        if not name.startswith("__") and hasattr(module, name):
            return _mirror.mirrored(getattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""gensim's `Word2Vec` and `FastText`, trained by our kernels: `from w2v.gensim import Word2Vec`."""

from gensim.models.word2vec import LineSentence, PathLineSentences, Text8Corpus

from w2v.dropin.classes import FastText, Word2Vec

__all__ = ["FastText", "LineSentence", "PathLineSentences", "Text8Corpus", "Word2Vec"]

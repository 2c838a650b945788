"""Every setting, with its type, its default and its rules. docs/configuration.md describes each for users."""

import codecs
import os
import re
from functools import partial
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from w2v.config import limits
from w2v.config.losses import DEFAULT_LOSS, LOSSES, Loss
from w2v.config.rules import Needs, Rules, Unless
from w2v.config.schema import Group
from w2v.errors import SettingsError

Auto = Literal["auto"]
LossName = Literal[tuple(LOSSES)]  # type: ignore[valid-type]
IN_MEMORY = "(in memory)"
"""The path of a corpus or a model that `w2v.train` was given as an object."""
TIME_UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9, "days": 1 / 86400}
"""The units that `corpus.time_format` may name, each with how many of it make a second."""

FILES = Needs("local files", lambda s: s.corpus.location == "local" and s.corpus.path != IN_MEMORY)
HUB = Needs("corpus=hub", lambda s: s.corpus.location == "hub")
TEXT = Needs("a corpus of text", lambda s: s.corpus.kind == "text")
KOREAN = Needs("tokenizer=korean", lambda s: s.tokenizer.name == "korean")
PHRASES = Needs("phrases.passes", lambda s: s.phrases.passes > 0)
CBOW = Needs("model.architecture=cbow", lambda s: s.model.architecture == "cbow")
A_WINDOW = Needs("a model.context other than line", lambda s: s.model.context != "line")
SUBWORDS = Needs("model.max_n", lambda s: s.model.max_n > 0)
NOISE = Needs("a loss that draws noise words", lambda s: s.loss.kind.draws_noise)
AUTOGRAD = Needs("train.engine=autograd", lambda s: s.engine == "autograd")
WINDOW_KERNEL = Needs("the fused engine and a loss other than full softmax", lambda s: s.window_kernel)
WORKERS = Needs("several workers", lambda s: s.train.workers != 1)
FUSED_WORKERS = Needs(
    "several workers on the fused engine", lambda s: s.train.workers != 1 and s.engine == "fused"
)
INIT = Needs("train.init", lambda s: s.train.init is not None)
UNFROZEN_INIT = Needs(
    "train.init, or with train.freeze", lambda s: s.train.init is not None and not s.train.freeze
)
ANALOGIES = Needs("analogies to score", lambda s: s.evaluation.builtin or bool(s.evaluation.analogy))
RANKINGS = Needs(
    "corpus.holdout, evaluation.sequences or evaluation.pairs",
    lambda s: bool(s.corpus.holdout or s.evaluation.sequences or s.evaluation.pairs),
)
TEXT_TABLES = Needs(
    "evaluation.texts or evaluation.pairs", lambda s: bool(s.evaluation.texts or s.evaluation.pairs)
)

# A resumed run compares the corpus by its key, which covers its content and how it is read.
_of_corpus = partial(Rules, free_on_resume=True)
_of_model = partial(Rules, inherited=True, searchable=True)
# The evaluation ranks a search's trials.
_of_evaluation = partial(Rules, free_on_resume="in a run")
_operational = partial(Rules, free_on_resume=True, option=False, reported=False)


class CorpusSettings(Group):
    source: Annotated[str | None, _of_corpus(cache_key=True)] = "demo"
    """Where the corpus is: `demo`, `local` or `hub`. A graph is always local, so for a graph this instead
    names the column of each edge's source node."""
    path: Annotated[str | None, _of_corpus(option=False, is_path=True)] = None
    """A file, folder or glob, or a Hub id."""
    column: Annotated[str | None, _of_corpus(cache_key=True, kind="text")] = None
    """The column of text or of token lists. Null takes `text`, or the only column. As with all columns,
    this is a title, or else a number that counts from 0."""
    config: Annotated[str | None, _of_corpus(cache_key=True, option=False, needs=HUB)] = None
    """The name of a Hub dataset's configuration."""
    split: Annotated[str, _of_corpus(cache_key=True, option=False)] = "train"
    """The split of a Hub or `save_to_disk` dataset, or several splits joined by `+`."""
    revision: Annotated[str | None, _of_corpus(option=False)] = None
    """The branch, tag or commit of a Hub dataset. Null takes the latest."""
    data_dir: Annotated[str | None, _of_corpus(option=False)] = None
    data_files: Annotated[tuple[str, ...], _of_corpus(option=False)] = ()
    """The folder of a Hub dataset to read, or the names or globs of its files. By default all are read."""
    format: Annotated[
        Literal["auto", "text", "json", "csv", "parquet", "adjlist", "mtx"],
        _of_corpus(cache_key=True, needs=FILES),
    ] = "auto"
    encoding: Annotated[str, _of_corpus(cache_key=True, needs=FILES)] = "utf-8"
    unicode_errors: Annotated[
        Literal["strict", "ignore", "replace", "backslashreplace"],
        _of_corpus(cache_key=Unless("strict"), needs=FILES),
    ] = "strict"
    """What becomes of bytes that are not in the encoding. With `strict` they are an error."""
    header: Annotated[bool | Auto, _of_corpus(cache_key=Unless("auto"), needs=FILES)] = "auto"
    """Whether the first row of a delimited file holds titles. `auto` tells by its content, or else asks."""
    delimiter: Annotated[str | None, _of_corpus(cache_key=True, needs=FILES)] = None
    """The separator of a delimited file. Null takes the one that fits its first lines."""
    quoting: Annotated[Literal["auto", "csv", "none"], _of_corpus(cache_key=Unless("auto"), needs=FILES)] = (
        "auto"
    )
    """Whether `"` encloses a field of a CSV or TSV file, or is plain text. `auto` takes what fits."""
    holdout: Annotated[float | Auto, _of_corpus(low=0, high=0.5, cache_key=True)] = 0.0
    """The share of rows that is kept out of training, and scored by hit rate. For an event log, any value
    above 0 holds out each user's last item. `auto` trains on all rows, and scores a second model."""
    cache: Annotated[str | None, _of_corpus(reported=False)] = None
    """The folder that keeps encoded corpora. If it is null, a workflow uses `cache/` in `run.storage` or else
    the user's cache, and `w2v.train` uses a temporary folder."""
    kind: Annotated[Literal["text", "events", "graph"], _of_corpus(cache_key=Unless("text"))] = "text"

    user: Annotated[str | None, _of_corpus(cache_key=Unless(None), kind="events")] = None
    item: Annotated[str | None, _of_corpus(cache_key=Unless(None), kind="events")] = None
    time: Annotated[str | None, _of_corpus(cache_key=Unless(None), kind="events")] = None
    """The three columns of an event log. Null looks for the usual names."""
    time_format: Annotated[str | None, _of_corpus(cache_key=Unless(None), kind="events")] = None
    """The strptime format of dates, or the unit of times that are numbers. Null takes ISO dates, and tells a
    number's unit by its size."""
    gap: Annotated[float | None, _of_corpus(low=0, high=1e9, cache_key=Unless(None), kind="events")] = None
    """The seconds of silence that end a session. Null keeps each user's events in one."""

    target: Annotated[str | None, _of_corpus(cache_key=Unless(None), kind="graph")] = None
    weight: Annotated[str | None, _of_corpus(cache_key=Unless(None), kind="graph")] = None
    """The other two columns of an edge list. The weight `none` ignores weights."""
    directed: Annotated[bool, _of_corpus(cache_key=Unless(False), kind="graph")] = False
    bipartite: Annotated[bool | Auto, _of_corpus(cache_key=Unless("auto"), kind="graph")] = "auto"
    """Whether sources and targets are different nodes, even under one id. `auto` follows a file's banner."""
    walks: Annotated[int, _of_corpus(low=1, high=1 << 20, cache_key=Unless(10), kind="graph")] = 10
    """The number of walks from each node."""
    length: Annotated[int, _of_corpus(low=2, high=1 << 20, cache_key=Unless(80), kind="graph")] = 80
    """The number of nodes in a walk."""
    p: Annotated[float, _of_corpus(low=1e-9, high=1e9, cache_key=Unless(1), kind="graph")] = 1.0
    q: Annotated[float, _of_corpus(low=1e-9, high=1e9, cache_key=Unless(1), kind="graph")] = 1.0
    """A step back has the weight 1/p, and a step away from the node before has 1/q."""

    reads_all: ClassVar[bool] = True
    """Whether input that would be skipped is read or refused. Only `EarlierCorpusSettings` says no."""

    @property
    def heldout_share(self) -> float:
        """The share of rows that the model which is delivered does not train on."""
        return 0.0 if self.holdout == "auto" else self.holdout

    @property
    def location(self) -> str | None:
        """Where the corpus is: `demo`, `local` or `hub`."""
        return "local" if self.kind == "graph" else self.source

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.location not in ("demo", "local", "hub"):
            raise SettingsError(f"corpus.source={self.source} must be demo or local or hub")
        if self.kind == "events" and self.source != "local":
            raise SettingsError(
                "corpus=events reads local files. Download the log, and give its corpus.path."
            )
        if self.location == "demo" and self.path:
            raise SettingsError("corpus.path needs corpus=local, or corpus=hub for a Hub id")
        if self.location != "demo" and not self.path:
            raise SettingsError(
                f"corpus={self.source if self.kind == 'text' else self.kind} needs corpus.path"
            )
        for name in ("revision", "data_dir", "data_files"):
            if getattr(self, name) and self.location != "hub":
                raise SettingsError(f"corpus.{name} is for Hub datasets, with corpus=hub")
        if re.search(r'["\r\n]|\w\w', (self.delimiter or "").replace("\\t", "\t")):
            raise SettingsError(
                f"corpus.delimiter={self.delimiter} must be one character, marks such as ::, or \\t for a tab"
            )
        if self.format in ("adjlist", "mtx") and self.kind != "graph":
            raise SettingsError(f"corpus.format={self.format} is for corpus=graph")
        if self.time_format and "%" not in self.time_format and self.time_format not in TIME_UNITS:
            raise SettingsError(
                f"corpus.time_format={self.time_format} must be a strptime format such as %d-%m-%Y, or one "
                f"of {', '.join(TIME_UNITS)}"
            )
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise SettingsError(f"corpus.encoding={self.encoding} is not a known encoding") from None
        return self


class EarlierCorpusSettings(CorpusSettings):
    """The corpus of a run that began before version 3 of the rules, which must be read as it was then."""

    reads_all: ClassVar[bool] = False


class TokenizerSettings(Group):
    name: Annotated[
        Literal["words", "cased", "icu", "whitespace", "korean", "huggingface"],
        Rules(option="tokenizer", needs=TEXT),
    ] = "words"
    path: Annotated[str | None, _of_corpus(option="tokenizer_path", is_path=True)] = None
    """The `huggingface` tokenizer's Hub id, `tokenizer.json` or folder."""
    tags: Annotated[bool, Rules(needs=KOREAN)] = False
    """Whether each of the `korean` tokenizer's morphemes keeps its part of speech."""
    content_only: Annotated[bool, Rules(needs=KOREAN)] = False
    """Whether the `korean` tokenizer drops particles, endings and other function words."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (self.name == "huggingface") != bool(self.path):
            raise SettingsError("tokenizer=huggingface and tokenizer.path go together")
        return self


class VocabSettings(Group):
    min_count: Annotated[int, Rules(low=0, cache_key=True)] = 5
    max_size: Annotated[int | None, Rules(low=2, high=limits.MAX_VOCABULARY, cache_key=True)] = None
    """The number of the most frequent words to keep. Null keeps all."""


class PhraseSettings(Group):
    passes: Annotated[int, Rules(low=0, high=8, cache_key=True, option="phrases")] = 0
    """Each pass joins pairs of neighbours, so n passes give phrases of up to 2ⁿ words."""
    threshold: Annotated[float, Rules(above=0, cache_key=True, needs=PHRASES)] = 10.0
    """The score that a pair must exceed to be joined. `corpus/phrases.py` has the formula."""
    min_count: Annotated[int, Rules(low=1, cache_key=True, needs=PHRASES, option="phrases_min_count")] = 5
    """A pair must occur more often than this to be joined."""


class ModelSettings(Group):
    architecture: Annotated[Literal["skipgram", "cbow"], _of_model()] = "skipgram"
    dim: Annotated[int, _of_model(low=1, high=limits.MAX_DIM)] = 128
    window: Annotated[int, _of_model(low=1, high=limits.MAX_WINDOW, needs=A_WINDOW)] = 5
    sample: Annotated[float | Auto, _of_model(low=0, high=1)] = "auto"
    """The threshold for subsampling frequent words. With 0, every word is kept. `auto` follows the corpus."""
    tied: Annotated[bool, _of_model()] = False
    cbow_gradient: Annotated[Literal["classic", "exact"], _of_model(needs=CBOW)] = "classic"
    """`exact` divides the gradient among the context words, and `classic` gives each all of it."""
    context: Annotated[Literal["both", "left", "right", "line"], _of_model()] = "both"
    """Where the words are that an input vector predicts. `line` is all the others of its line."""
    min_n: Annotated[int, _of_model(low=1, high=limits.MAX_NGRAM, needs=SUBWORDS)] = 3
    max_n: Annotated[int, _of_model(low=0, high=limits.MAX_NGRAM)] = 0
    """The shortest and the longest character n-grams of a word. With `max_n=0` it has none."""
    buckets: Annotated[int, _of_model(low=1, high=limits.MAX_VOCABULARY, needs=SUBWORDS)] = 2_000_000
    jamo: Annotated[bool, _of_model(needs=SUBWORDS)] = False
    """Whether Hangul syllables are taken apart before n-grams are cut."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if 0 < self.max_n < self.min_n:
            raise SettingsError(f"model.max_n={self.max_n} must be 0, or at least model.min_n={self.min_n}")
        if self.max_n and self.tied:
            raise SettingsError("model.tied=true does not go with subwords: only input vectors have n-grams")
        return self


class LossSettings(Group):
    name: Annotated[LossName, _of_model(option="loss")] = DEFAULT_LOSS.name  # type: ignore[valid-type]
    negatives: Annotated[int, _of_model(low=1, high=limits.MAX_NEGATIVES, needs=NOISE)] = (
        DEFAULT_LOSS.negatives
    )
    exponent: Annotated[float, _of_model(low=-2, high=2, needs=NOISE)] = 0.75
    """Noise words are drawn in proportion to their count to this power."""

    @property
    def kind(self) -> Loss:
        """The loss's record in the table of losses."""
        return LOSSES[self.name]


class TrainSettings(Group):
    engine: Annotated[Literal["auto", "fused", "autograd"], Rules(searchable=True)] = "auto"
    optimizer: Annotated[Literal["auto", "sgd", "adagrad", "adam"], Rules(searchable=True)] = "auto"
    epochs: Annotated[int | Auto, Rules(low=1, searchable=True)] = "auto"
    """The passes over the corpus. `auto` gives a small corpus more."""
    lr: Annotated[float | Auto, Rules(above=0, high=1e38, searchable=True)] = "auto"
    faster_rare_words: Annotated[bool | Auto, Rules(searchable=True, needs=WINDOW_KERNEL)] = "auto"
    """Whether rare words get a higher learning rate. `auto` takes the loss's default."""
    batch: Annotated[int | Auto, Rules(low=1, searchable=True, needs=AUTOGRAD)] = "auto"
    """The windows in one autograd step, over all workers."""
    workers: Annotated[int | Auto, Rules(low=1, option=False, free_on_resume=True)] = "auto"
    threads: Annotated[int | Auto, Rules(low=1, high=4096, free_on_resume=True)] = "auto"
    device: Annotated[Literal["auto", "cpu", "gpu", "cuda"], Rules(free_on_resume=True)] = "auto"
    merge: Annotated[Literal["curvature", "mean", "sum"], Rules(option=False, needs=WORKERS)] = "curvature"
    round_tokens: Annotated[int | Auto, Rules(low=1, high=1 << 28)] = "auto"
    """The tokens that a worker trains between exchanges, progress reports and chances to checkpoint."""
    wire: Annotated[Literal["int8", "bfloat16", "float32"], Rules(option=False, needs=FUSED_WORKERS)] = "int8"
    """The type in which the fused engine's changes travel between workers."""
    checkpoint_epochs: Annotated[int | Auto, _operational(low=0)] = "auto"
    """The epochs between checkpoints, or 0 for none. `auto` saves at the end of an epoch, but at most every
    30 seconds, and less often if the workers each save a file too."""
    checkpoint_seconds: Annotated[float, _operational(low=0)] = 600.0
    """A checkpoint is also saved once the last one is this old, even within an epoch. 0 turns that off."""
    max_failures: Annotated[int, _operational(low=0)] = 3
    """How many times dead workers are replaced before the run fails."""
    init: Annotated[str | None, Rules(is_path=True)] = None
    """A run, a model or a vector file to start from."""
    freeze: Annotated[bool, Rules(needs=INIT)] = False
    """Whether only the words that `init` lacks are learned."""
    slow_old_words: Annotated[bool, Rules(needs=UNFROZEN_INIT)] = True
    """Whether the words that `init` has get a lower learning rate, the more often it has seen them."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.freeze and not self.init:
            raise SettingsError("train.freeze needs train.init, whose vectors it keeps")
        return self


class EvaluationSettings(Group):
    builtin: Annotated[bool, _of_evaluation()] = True
    """Whether to score WordSim-353, SimLex-999 and the Google analogies."""
    similarity: Annotated[tuple[str, ...], _of_evaluation(is_path=True)] = ()
    analogy: Annotated[tuple[str, ...], _of_evaluation(is_path=True)] = ()
    """The files of the user's own similarity and analogy benchmarks."""
    analogy_vocabulary: Annotated[int, _of_evaluation(low=4, needs=ANALOGIES)] = 30_000
    """Analogies use only this many of the most frequent words."""
    k: Annotated[int, _of_evaluation(low=1, needs=RANKINGS)] = 10
    """The k of hit rate@k."""
    center: Annotated[bool, _of_evaluation()] = False
    """Whether the mean vector is subtracted before scoring and exporting."""
    every: Annotated[int, _of_evaluation(low=0)] = 0
    """The epochs between scores during training. With 0, only the finished model is scored."""
    sequences: Annotated[str | None, _of_evaluation(is_path=True)] = None
    """A file of test sequences, whose last items are to be predicted."""
    classes: Annotated[str | None, _of_evaluation(is_path=True)] = None
    """A file of keys and their classes, which are to be predicted."""
    texts: Annotated[str | None, _of_evaluation(is_path=True)] = None
    pairs: Annotated[str | None, _of_evaluation(is_path=True)] = None
    """A table of texts and their labels, and one of queries and their documents. They score text vectors."""
    columns: Annotated[tuple[str, ...], _of_evaluation(needs=TEXT_TABLES)] = ()
    """The titles or numbers of those two columns, if they have no usual titles."""
    labels: Annotated[str | None, _of_evaluation(option=False, is_path=True)] = None
    """A file of keys and their names, which are shown beside them."""
    encoding: Annotated[str | None, _of_evaluation(option="benchmark_encoding")] = None
    """The encoding of all those files. Null takes UTF-8, but `corpus.encoding` for the labels, which mostly
    come with the log."""


Exported = Literal[
    "W", "V", "concat", "mean", "sum", "W centred", "V centred", "concat centred", "mean centred", "best"
]


class ExportSettings(Group):
    strategy: Annotated[Exported, Rules(free_on_resume=True)] = "W"
    """How W and V make the exported vectors. `best` takes the best strategy on the search half."""
    pooling: Annotated[Literal["mean", "sif", "whitened", "best"] | None, Rules(free_on_resume=True)] = None
    """How `encode` and the MLflow model make a text's vector. With null, `encode` whitens, and the MLflow
    model gives the mean of the word vectors."""

    @property
    def needs_V(self) -> bool:
        return self.strategy not in ("W", "W centred", "best")


class RunSettings(Group):
    dir: Annotated[str | None, _operational()] = None
    resume: Annotated[bool, _operational()] = False
    repeat: Annotated[str | None, _operational()] = None
    """The folder of a run or a search to do again, with all its settings but those that are given."""
    storage: Annotated[str | None, _operational(free_on_resume=False)] = None
    """A folder or `s3://` address that every node reaches, for checkpoints and the corpus cache."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.resume and not self.dir:
            raise SettingsError("run.resume=true needs run.dir, the folder of the run to continue")
        if "://" in (self.dir or ""):
            raise SettingsError("run.dir is a local folder; shared storage goes in run.storage")
        return self


class TrackingSettings(Group):
    uri: Annotated[str | None, _operational()] = None
    experiment: Annotated[str, _operational()] = "w2v"
    name: Annotated[str | None, _operational()] = None
    """The name of the MLflow run. Null makes one from the corpus, the model and the output folder."""
    copies: Annotated[bool, _operational()] = True
    """Whether a remote store gets `model` and `vectors.bin`, beside the MLflow model that holds both."""


class RaySettings(Group):
    address: Annotated[str | None, _operational()] = None
    """The address of an existing cluster. Null takes `RAY_ADDRESS`, or else starts a private cluster."""
    dashboard: Annotated[bool, _operational()] = True
    dashboard_port: Annotated[int | None, _operational(low=1, high=65535)] = None
    """The dashboard's port. Null takes the first free one from 8265."""
    dashboard_host: Annotated[str, _operational()] = Field(
        default_factory=lambda: os.environ.get("W2V_DASHBOARD_HOST", "127.0.0.1")
    )
    """The address on which a private cluster's dashboard listens."""
    fork_server: Annotated[bool, _operational()] = True
    """Whether, on Linux, a private cluster's processes are forked from one that has done the imports."""
    wait_seconds: Annotated[float, _operational(low=0)] = 600.0
    """How long to wait for an existing cluster's nodes: new ones, lost ones or busy ones."""

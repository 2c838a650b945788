"""Every setting, typed. Config becomes these frozen dataclasses once, at the entry point."""

import codecs
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from w2v.config import limits
from w2v.config.losses import DEFAULT_LOSS, LOSSES, WORD2VEC_RATES, LearningRates, Loss
from w2v.config.schema import bounded, build
from w2v.errors import SettingsError

Auto = Literal["auto"]
LossName = Literal[tuple(LOSSES)]  # type: ignore[valid-type]
CORPUS_VERSION = 2
"""Raise it when the same input would be encoded differently, and keep the earlier rules for stopped runs."""
TRAIN_VERSION = 2
"""Likewise, when `auto` would choose another engine. In version 1 only negative sampling had a kernel."""
SUBWORD_RATE = 0.035
"""The least with n-grams. At 0.025 a run of one epoch scores clearly worse."""
KIND_KEYS = {
    "text": ("column",),
    "events": ("user", "item", "time", "gap"),
    "graph": ("target", "weight", "directed", "walks", "length", "p", "q"),
}
"""The corpus's settings that only one kind has."""


@dataclass(frozen=True)
class CorpusSettings:
    source: str | None = "demo"
    """`demo`, `local` or `hub`. A graph is always local, and this is the column in which its edges start."""
    path: str | None = None
    """A file, folder or glob, or a Hub id."""
    column: str | None = None
    """Of text or of token lists. Null takes `text`, or the only column."""
    config: str | None = None
    split: str = "train"
    format: Literal["auto", "text", "json", "csv", "parquet"] = "auto"
    encoding: str = "utf-8"
    delimiter: str | None = None
    """Of a CSV file. Null takes the comma, semicolon or tab that its header uses."""
    holdout: float = bounded(0.0, 0, 0.5)
    """The share of rows kept out of training, and scored by hit rate."""
    cache: str | None = None
    revision: str | None = None
    """Of a Hub dataset: a branch, tag or commit. Null takes the latest."""
    quoting: Literal["auto", "csv", "none"] = "auto"
    """Whether `"` encloses a field of a CSV or TSV file, or is plain text. `auto` takes what fits."""
    version: int = bounded(CORPUS_VERSION, 1, CORPUS_VERSION)
    """Of the rules for words, shards and holdout. A resumed run keeps the one that it began with."""
    kind: Literal["text", "events", "graph"] = "text"
    user: str | None = None
    item: str | None = None
    time: str | None = None
    """Columns of an event log. Null looks for the usual names."""
    gap: float | None = bounded(None, 0, 1e9)
    """Seconds of silence that end a session. Null keeps each user's events in one."""
    target: str | None = None
    weight: str | None = None
    """Columns of an edge list. `none` ignores weights."""
    directed: bool = False
    walks: int = bounded(10, 1, 1 << 20)
    """From each node."""
    length: int = bounded(80, 2, 1 << 20)
    """Nodes in a walk."""
    p: float = bounded(1.0, 1e-9, 1e9)
    q: float = bounded(1.0, 1e-9, 1e9)
    """A step back has the weight 1/p, and one away from the node before 1/q."""

    @property
    def location(self) -> str | None:
        return "local" if self.kind == "graph" else self.source

    def __post_init__(self) -> None:
        for kind, names in KIND_KEYS.items():
            for name in names if kind != self.kind else ():
                if getattr(self, name) != getattr(CorpusSettings, name):
                    raise SettingsError(f"corpus.{name} is for corpus={'local' if kind == 'text' else kind}")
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
        if self.revision and self.location != "hub":
            raise SettingsError("corpus.revision is for Hub datasets, with corpus=hub")
        if self.delimiter and len(self.delimiter.replace("\\t", "\t")) > 1:
            raise SettingsError(f"corpus.delimiter={self.delimiter} must be one character, or \\t for a tab")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise SettingsError(f"corpus.encoding={self.encoding} is not a known encoding") from None


@dataclass(frozen=True)
class TokenizerSettings:
    name: Literal["words", "whitespace", "korean", "huggingface"] = "words"
    path: str | None = None
    """For `huggingface`: a Hub id, a `tokenizer.json` or its folder."""

    def __post_init__(self) -> None:
        if (self.name == "huggingface") != bool(self.path):
            raise SettingsError("tokenizer=huggingface and tokenizer.path go together")


@dataclass(frozen=True)
class VocabSettings:
    min_count: int = bounded(5, 0)
    max_size: int | None = bounded(None, 2, limits.MAX_VOCABULARY)
    """Keep only this many of the most frequent words."""


@dataclass(frozen=True)
class PhraseSettings:
    passes: int = bounded(0, 0, 8)
    """Each joins pairs of neighbours, so n passes give phrases of up to 2ⁿ words."""
    threshold: float = bounded(10.0, 0, above=True)
    min_count: int = bounded(5, 1)


@dataclass(frozen=True)
class ModelSettings:
    architecture: Literal["skipgram", "cbow"] = "skipgram"
    dim: int = bounded(128, 1, limits.MAX_DIM)
    window: int = bounded(5, 1, limits.MAX_WINDOW)
    sample: float = bounded(1e-4, 0, 1)
    tied: bool = False
    cbow_gradient: Literal["classic", "exact"] = "classic"
    """`exact` divides the gradient among the context words; `classic` gives each all of it."""
    context: Literal["both", "left", "right", "line"] = "both"
    """Where the words are that an input vector predicts. `line` is all the others of its line."""
    min_n: int = bounded(3, 1, limits.MAX_NGRAM)
    max_n: int = bounded(0, 0, limits.MAX_NGRAM)
    """The lengths of a word's character n-grams. With 0 it has none."""
    buckets: int = bounded(2_000_000, 1, limits.MAX_VOCABULARY)
    jamo: bool = False
    """Take Hangul syllables apart before cutting n-grams."""

    def __post_init__(self) -> None:
        if 0 < self.max_n < self.min_n:
            raise SettingsError(f"model.max_n={self.max_n} must be 0, or at least model.min_n={self.min_n}")
        if self.max_n and self.tied:
            raise SettingsError("model.tied=true does not go with subwords: only input vectors have n-grams")


@dataclass(frozen=True)
class LossSettings:
    name: LossName = "negative_sampling"
    negatives: int = bounded(5, 1, limits.MAX_NEGATIVES)
    exponent: float = bounded(0.75, -2, 2)

    @property
    def kind(self) -> Loss:
        return LOSSES[self.name]


@dataclass(frozen=True)
class TrainSettings:
    engine: Literal["auto", "fused", "autograd"] = "auto"
    optimizer: Literal["auto", "sgd", "adagrad", "adam"] = "auto"
    epochs: int = bounded(5, 1)
    lr: float | Auto = bounded("auto", 0, 1e38, above=True)
    batch: int | Auto = bounded("auto", 1)
    """Windows in one autograd step, over all workers. The fused engine ignores it."""
    workers: int | Auto = bounded("auto", 1)
    threads: int | Auto = bounded("auto", 1, 4096)
    device: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    merge: Literal["curvature", "mean", "sum"] = "curvature"
    round_tokens: int | Auto = bounded("auto", 1, 1 << 28)
    """Tokens that a worker trains between exchanges, progress reports and chances to checkpoint."""
    wire: Literal["bfloat16", "float32"] = "bfloat16"
    """How the fused engine's changes travel between workers."""
    checkpoint_epochs: int | Auto = bounded("auto", 0)
    """Epochs between checkpoints. `auto` is every epoch, but at most every 30 seconds."""
    checkpoint_seconds: float = bounded(600.0, 0)
    max_failures: int = bounded(3, 0)
    version: int = bounded(TRAIN_VERSION, 1, TRAIN_VERSION)
    """Of the rules for `engine=auto`. A resumed run keeps the one that it began with."""
    init: str | None = None
    """A run, a model or a vector file to start from."""
    freeze: bool = False
    """Learn only the words that `init` lacks."""

    def __post_init__(self) -> None:
        if self.freeze and not self.init:
            raise SettingsError("train.freeze needs train.init, whose vectors it keeps")


@dataclass(frozen=True)
class EvaluationSettings:
    builtin: bool = True
    """WordSim-353, SimLex-999 and the Google analogies."""
    similarity: tuple[str, ...] = ()
    analogy: tuple[str, ...] = ()
    analogy_vocabulary: int = bounded(30_000, 4)
    k: int = bounded(10, 1)
    """Of the held-out hit rate."""
    center: bool = False
    """Subtract the mean vector before scoring and exporting."""
    sequences: str | None = None
    """A file of test sequences, whose last items are to be predicted."""
    classes: str | None = None
    """A file of keys and their classes, which are to be predicted."""
    labels: str | None = None
    """A file of keys and their names, which are shown beside them."""


@dataclass(frozen=True)
class ExportSettings:
    strategy: Literal["W", "V", "concat", "mean", "sum", "best"] = "W"


@dataclass(frozen=True)
class RunSettings:
    dir: str | None = None
    resume: bool = False
    storage: str | None = None
    """A folder or `s3://` address that every node reaches, for checkpoints and the corpus cache."""

    def __post_init__(self) -> None:
        if self.resume and not self.dir:
            raise SettingsError("run.resume=true needs run.dir, the folder of the run to continue")
        if "://" in (self.dir or ""):
            raise SettingsError("run.dir is a local folder; shared storage goes in run.storage")


@dataclass(frozen=True)
class TrackingSettings:
    uri: str | None = None
    experiment: str = "w2v"
    name: str | None = None
    """Of the MLflow run. Null makes one from the corpus, the model and the output folder."""
    copies: bool = True
    """Upload `model` and `vectors.bin` to a remote store, beside the MLflow model that can stand for both."""


@dataclass(frozen=True)
class RaySettings:
    address: str | None = None
    """Of an existing cluster. Null takes `RAY_ADDRESS`, or else starts a private one."""
    dashboard: bool = True
    dashboard_port: int | None = bounded(None, 1, 65535)
    """Null takes the first free one from 8265."""
    fork_server: bool = True
    """On Linux, start a private cluster's processes by forking one that has done the imports."""
    dashboard_host: str = "127.0.0.1"
    """The address on which a private cluster's dashboard listens."""
    wait_seconds: float = bounded(600.0, 0)
    """How long to wait for an existing cluster's nodes: new ones, lost ones or busy ones."""


@dataclass(frozen=True)
class Settings:
    corpus: CorpusSettings = field(default_factory=CorpusSettings)
    tokenizer: TokenizerSettings = field(default_factory=TokenizerSettings)
    vocab: VocabSettings = field(default_factory=VocabSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    export: ExportSettings = field(default_factory=ExportSettings)
    run: RunSettings = field(default_factory=RunSettings)
    tracking: TrackingSettings = field(default_factory=TrackingSettings)
    ray: RaySettings = field(default_factory=RaySettings)
    seed: int = bounded(0, 0, 2**63 - 1)
    phrases: PhraseSettings = field(default_factory=PhraseSettings)

    def __post_init__(self) -> None:
        if self.train.engine == "fused" and self.optimizer != self.loss.kind.fused_optimizer:
            raise SettingsError(
                f"train.engine=fused trains loss={self.loss.name} with "
                f"train.optimizer={self.loss.kind.fused_optimizer}, not {self.optimizer}. Leave either at auto."
            )
        if self.model.tied and self.loss.kind.has_tree:
            raise SettingsError(
                "model.tied=true does not go with hierarchical softmax: its V rows are not words"
            )
        if self.phrases.passes and self.corpus.kind != "text":
            raise SettingsError(f"phrases.passes is for text, not for corpus={self.corpus.kind}")
        if not self.has_V and self.export.strategy not in ("W", "best"):
            raise SettingsError(
                f"export.strategy={self.export.strategy} needs V; tied and hierarchical models have only W"
            )

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return build(cls, data)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A checked copy with other values under these dotted keys."""
        data = self.to_dict()
        for key, value in changes.items():
            group, _, name = key.rpartition(".")
            (data.setdefault(group, {}) if group else data)[name] = value
        return self.from_dict(data)

    def resolved(self) -> Self:
        """With the engine, optimizer and rate that `auto` stands for."""
        train = replace(self.train, engine=self.engine, optimizer=self.optimizer, lr=self.lr)
        return replace(self, train=train)

    @property
    def has_V(self) -> bool:
        return not self.model.tied and not self.loss.kind.has_tree

    @property
    def engine(self) -> Literal["fused", "autograd"]:
        if self.train.engine != "auto":
            return self.train.engine
        if self.loss.kind is DEFAULT_LOSS and not self.model.tied:
            return "fused" if self.train.optimizer in ("auto", "sgd") else "autograd"
        return "autograd" if self.train.version == 1 or self._meant_for_autograd else "fused"

    @property
    def window_kernel(self) -> bool:
        """Whether a compiled kernel trains window by window. Full softmax is matrix products in torch."""
        return self.engine == "fused" and not self.loss.kind.scores_all_words

    @property
    def optimizer(self) -> Literal["sgd", "adagrad", "adam"]:
        if self.train.optimizer != "auto":
            return self.train.optimizer
        if self.engine == "fused":
            return self.loss.kind.fused_optimizer
        return self.loss.kind.autograd_optimizer

    @property
    def lr(self) -> float:
        if self.train.lr != "auto":
            return self.train.lr
        if self.engine == "autograd" and self.optimizer != "sgd":
            return {"adagrad": 0.2, "adam": 0.01}[self.optimizer]
        rate = self._rate_in(self.loss.kind.learning_rates if self.engine == "fused" else WORD2VEC_RATES)
        return max(rate, SUBWORD_RATE) if self.model.max_n else rate

    def _rate_in(self, rates: LearningRates) -> float:
        if self.model.architecture == "skipgram":
            return rates.skipgram
        return rates.exact_cbow if self.model.cbow_gradient == "exact" else rates.cbow

    @property
    def _meant_for_autograd(self) -> bool:
        """An optimizer, a batch size, or a rate that suits Adagrad and at which SGD might diverge."""
        train, loss = self.train, self.loss.kind
        highest = max(0.1, 1.5 * self._rate_in(loss.learning_rates))
        too_high = (
            train.lr != "auto" and train.lr > highest and loss.autograd_optimizer != loss.fused_optimizer
        )
        return too_high or (train.optimizer, train.batch) != ("auto", "auto")

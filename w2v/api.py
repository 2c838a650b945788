"""`w2v.train`: from a corpus to a model in this process, with no Ray, Hydra or MLflow."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from w2v.config.options import IN_MEMORY, OPTIONS, settings_from
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.mappers import ThreadMapper
from w2v.corpus.sources import open_source
from w2v.corpus.sources.columns import Source
from w2v.corpus.sources.memory import MemorySource
from w2v.corpus.tokenizers import Tokenizer, load_tokenizer
from w2v.errors import CorpusError, SettingsError
from w2v.io.folder import Folder
from w2v.io.terminal import Terminal
from w2v.training.continued import Init
from w2v.training.layout import Layout, check_memory, fit_layout, this_machine
from w2v.training.origin import Origin
from w2v.training.result import model_of
from w2v.training.sizing import make_plan
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors


def train(corpus: Any, *, progress: bool | None = None, **options: Any) -> Model:
    """Train a model, as `w2v.load` gives, on this machine's cores or on a GPU.

    `corpus` is a path or glob, an iterable of texts or of token lists, a pandas or Arrow column or table, or
    a HuggingFace dataset. It is read once, so a generator will do. Texts go through the tokenizer; the
    items of a list are keys as written.

    With `user` or `item` it is a log of events, and with `source`, `target` or `kind="graph"` an edge list:
    a path, a table, or tuples.

    An option is the last part of its config key: `architecture`, `loss`, `dim`, `window`, `sample`,
    `negatives`, `min_count`, `epochs`, `lr`, `threads`, `device`, `seed`, `tokenizer`, `column` and so on.
    `init` may be a model as well as a path. `progress` shows or hides the bar, which by default appears in
    a terminal and in a notebook.
    """
    path, earlier = _path_of(corpus), options.get("init")
    settings = settings_from(
        options | {"init": IN_MEMORY} if isinstance(earlier, Model | Vectors) else options, path
    )
    if settings.corpus.cache and not path:
        raise SettingsError("cache is for files. A corpus in memory is encoded anew each time.")
    with _environment_kept(), _terminal(progress) as terminal, TemporaryDirectory(prefix="w2v-") as scratch:
        if init := Init.open(settings, earlier):
            settings = init.inherited(settings, [OPTIONS[name] for name in options])
        machine = this_machine(settings)
        layout = fit_layout(settings.changed({"train.workers": 1}), [machine])
        if layout.notice:
            warnings.warn(layout.notice, stacklevel=2)
        tokenizer = load_tokenizer(settings.tokenizer.name, settings.tokenizer.path)
        tokenizer = init.tokenizer(tokenizer) if init else tokenizer
        if path or settings.corpus.kind != "text":
            source = open_source(settings.corpus, None if path else corpus)
        else:
            source = _in_memory(corpus, settings, tokenizer)
        benchmarks = _benchmarks(settings)

        threads = machine.cores if layout.gpu else layout.threads
        mapper = ThreadMapper(threads, lambda line: terminal.status(f"Reading {source.name}: {line}"))
        cache = Folder.at(settings.corpus.cache or scratch)
        encoded = encode_corpus(
            source, tokenizer, settings, cache, mapper, known=init.known if init else None
        )
        check_memory(settings, encoded.vocab_size, layout, [machine])
        model = _fit(
            settings,
            encoded,
            layout,
            terminal,
            init.origin(settings, encoded, warnings.warn) if init else None,
        )
        model = init.finished(model, encoded) if init else model
        _choose_strategy(model, settings, encoded, benchmarks)
    return model


def _path_of(corpus: Any) -> str | None:
    if not isinstance(corpus, str | os.PathLike):
        return None
    path = os.fspath(corpus)
    if not path or "\n" in path or (path.count(" ") > 2 and os.sep not in path and not os.path.exists(path)):
        raise CorpusError(f"A string is read as a path, and {path!r:.60} is none. Put texts in a list.")
    return path


def _in_memory(corpus: Any, settings: Settings, tokenizer: Tokenizer) -> Source:
    source = MemorySource(corpus, settings.corpus.column)
    texts = [row for row in source.first_rows() if isinstance(row, str) and row.strip()]
    # A few tokens, such as "don't", are cut in two even in a list of words.
    spaceless = texts and all(len(text.split()) == 1 for text in texts)
    if spaceless and len(tokenizer.split("\n".join(texts))) < 1.5 * len(texts):
        raise CorpusError(
            f"The corpus is a flat list of words ({texts[:3]!r:.80}...), so no word has a context. "
            'Give a list of sentences, each a text or a list of tokens: [["the", "cat"], ["a", "dog"]].'
        )
    return source


def _fit(
    settings: Settings, corpus: EncodedCorpus, layout: Layout, terminal: Terminal, origin: Origin | None
) -> Model:
    import torch  # only now, so that a mistake is reported without the seconds that this takes

    from w2v.training.engine import Given, Worker
    from w2v.training.fit import Observer, Trained, fit

    class Bar(Observer):
        def after_round(self, trained: Trained) -> None:
            terminal.status(trained.progress.bar(plan.epochs, corpus.tokens), trained.progress.done == 1)

    plan = make_plan(settings, corpus.length, corpus.vocab_size, 1, layout.gpu, layout.threads)
    device = torch.device("cuda", torch.cuda.current_device()) if layout.gpu else torch.device("cpu")
    trained = fit(
        settings, corpus, Worker(device, layout.threads), Bar(), plan=plan, given=Given(origin=origin)
    )
    model = model_of(layout.applied(settings, plan), corpus, trained.tables)
    model.info["loss"] = trained.progress.epoch_losses
    return model


def _benchmarks(settings: Settings) -> list[Any] | None:
    """None unless an option asks for scores."""
    scoring = settings.evaluation
    if scoring.center:
        raise SettingsError("A model is not centred. Ask it for model.vectors(center=True).")
    own_files = scoring.similarity or scoring.analogy or scoring.sequences or scoring.classes
    if not (settings.export.strategy == "best" or settings.corpus.holdout or own_files):
        return None
    from w2v.evaluation.run import asked_benchmarks

    return asked_benchmarks(scoring)


def _choose_strategy(
    model: Model, settings: Settings, corpus: EncodedCorpus, benchmarks: list[Any] | None
) -> None:
    model.info["strategy"] = settings.export.strategy
    if benchmarks is not None:
        from w2v.evaluation.findings import findings
        from w2v.evaluation.run import choose_strategy, score, with_heldout

        evaluation = score(model, with_heldout(benchmarks, settings, corpus), settings)
        model.info.update(scores=evaluation.scores, strategy=choose_strategy(evaluation, settings))
        model.info["warnings"] = findings(model, evaluation, model.default_strategy)
        for text in model.info["warnings"]:
            warnings.warn(text, stacklevel=3)


@contextmanager
def _terminal(shown: bool | None) -> Iterator[Terminal]:
    rewritable = sys.stderr.isatty() or type(sys.stderr).__module__.startswith(("ipykernel", "google.colab"))
    terminal = Terminal(sys.stderr if (rewritable if shown is None else shown) else io.StringIO(), rewritable)
    try:
        yield terminal
    finally:
        terminal.settle()


@contextmanager
def _environment_kept() -> Iterator[None]:
    """torch and other libraries set variables as they are imported."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)

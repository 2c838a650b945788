"""`w2v.train`: from a corpus to a model in this process, with no Ray, Hydra or MLflow."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from w2v.config.groups import IN_MEMORY
from w2v.config.options import settings_from, with_option_names
from w2v.config.settings import Settings, idle_warnings
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.mappers import ThreadMapper
from w2v.corpus.sources.memory import MemorySource
from w2v.errors import CorpusError, SettingsError
from w2v.inputs import SCORES_NOTE, Inputs, unheard
from w2v.io.addresses import hidden
from w2v.io.folder import Folder
from w2v.io.terminal import Terminal
from w2v.io.text import visible
from w2v.training.earlier import EarlierTables
from w2v.training.job import Job, prepare
from w2v.training.layout import check_memory, fit_layout, this_machine
from w2v.training.progress import TrainingBar
from w2v.training.result import model_of
from w2v.vectors.model import Model, as_model

if TYPE_CHECKING:
    from w2v.training.fit import Trained

AfterRound = Callable[["Trained"], None]
SET_BY_LIBRARIES = ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK", "TORCHINDUCTOR_CACHE_DIR")
"""The environment variables that our libraries set as they are imported."""
_FORKED_WITHOUT_EXEC = 0x40
"""Linux's PF_FORKNOEXEC, among the flags of a process."""


def train(
    corpus: Any,
    *,
    progress: bool | None = None,
    on_epoch: Callable[[int, Model], object] | None = None,
    **options: Any,
) -> Model:
    """Train a model on this machine's cores or on a GPU. Returns a `Model`, as `w2v.load` does.

    `corpus` is a path or glob, an iterable of texts or of token lists, a pandas or Arrow column or table, or
    a HuggingFace dataset. It is read once, so a generator will do. Texts go through the tokenizer; the
    items of a list are keys as written.

    With `user` or `item` it is a log of events, and with `source`, `target` or `kind="graph"` an edge list:
    a path, a table, or tuples. A NetworkX graph needs no option.

    An option is the last part of its config key: `architecture`, `loss`, `dim`, `window`, `sample`,
    `negatives`, `min_count`, `epochs`, `lr`, `threads`, `device`, `seed`, `tokenizer`, `column` and so on.
    `init` is a path, or a model or vectors of w2v or of gensim. `progress` shows or hides the bar, which by
    default appears in a terminal and in a notebook. `on_epoch(epoch, model)` is called after each epoch,
    counted from 1, with a copy of the model as it stands.

    The model's `info` holds each epoch's mean `loss`, the default `strategy`, an account of the `input` and
    any `warnings`. It also holds `scores` if the options give a holdout or a benchmark file, or ask for the
    best strategy.
    """
    try:
        return _train(corpus, progress, on_epoch, options)
    except (CorpusError, SettingsError) as error:
        error.args = (with_option_names(str(error)),)
        raise


def _train(
    corpus: Any,
    progress: bool | None,
    on_epoch: Callable[[int, Model], object] | None,
    options: dict[str, Any],
) -> Model:
    path, earlier_model = _path_of(corpus), _model_of(options.get("init"))
    if hasattr(corpus, "is_directed"):  # a NetworkX graph
        options = {"kind": "graph", "directed": corpus.is_directed()} | options
    if earlier_model:
        options["init"] = IN_MEMORY
    settings = settings_from(hidden(options), hidden(path))
    if settings.corpus.cache and not path:
        raise SettingsError("cache is for files. A corpus in memory is encoded anew each time.")
    terminal = _terminal(progress)
    with _environment_kept(), TemporaryDirectory(prefix="w2v-") as scratch:
        inputs = Inputs.open(settings, None if path else corpus, earlier_model)
        _refuse_flat_list(inputs)
        settings, benchmarks = inputs.settings, _benchmarks(inputs.settings)
        machine = this_machine(settings)
        layout = fit_layout(settings, [machine])
        if layout.notice:
            _warn(layout.notice)

        threads = machine.cores if layout.gpu else layout.threads
        mapper = ThreadMapper(threads, partial(terminal.stage_bar, inputs.source.name))
        cache = Folder.at(settings.corpus.cache or scratch)
        cache.check()
        encoded = inputs.encode(cache, mapper, _warn)
        with_holdout = inputs.encode_for_scoring(cache, mapper, _warn)
        for sentence in encoded.sentences(settings.noun):
            terminal.say(sentence)
        check_memory(settings, encoded.vocab_size, layout, [machine])
        job = prepare(settings, encoded, layout)
        for warning in idle_warnings(settings, [job.settings]):
            _warn(warning)

        callbacks = [
            on_epoch and partial(_call_on_epoch, on_epoch, inputs, job, encoded),
            None if with_holdout else _curve_scorer(job, encoded, benchmarks),
        ]
        earlier = inputs.earlier_tables(encoded, _warn)
        model = inputs.completed(_fit(job, encoded, earlier, terminal, callbacks))
        scored = model
        if with_holdout:
            terminal.say(SCORES_NOTE)
            model.info["note_on_scores"] = SCORES_NOTE
            job, encoded = prepare(job.settings.with_holdout(), with_holdout, layout), with_holdout
            earlier = inputs.earlier_tables(encoded, unheard)
            scored = _fit(job, encoded, earlier, terminal, [_curve_scorer(job, encoded, benchmarks)])
        _judge(model, scored, job.settings, encoded, benchmarks)
    return model


def _warn(text: str) -> None:
    """Issue a warning at the line that called `train`. The text may hold a file's name, so it is escaped."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("w2v."):
        level, frame = level + 1, frame.f_back
    warnings.warn(visible(text), stacklevel=level)


def _path_of(corpus: Any) -> str | None:
    """The corpus's path, or None for a corpus in memory."""
    if not isinstance(corpus, str | os.PathLike):
        return None
    path = os.fspath(corpus)
    looks_like_a_sentence = path.count(" ") > 2 and os.sep not in path and not os.path.exists(path)
    if not path or "\n" in path or looks_like_a_sentence:
        raise CorpusError(f"A string is read as a path, and {path!r:.60} is none. Put texts in a list.")
    return path


def _model_of(init: Any) -> Model | None:
    """The option `init` as a model, or None if it is a path or absent."""
    if init is None or isinstance(init, str | os.PathLike):
        return None
    return as_model(init)


def _refuse_flat_list(inputs: Inputs) -> None:
    """Raise if the corpus is a list of file names or of words, instead of sentences."""
    if not isinstance(inputs.source, MemorySource):
        return
    texts = [row for row in inputs.source.first_rows() if isinstance(row, str) and row.strip()]
    if texts and all(len(text) < 1000 and os.path.isfile(text) for text in texts):
        raise CorpusError(
            f"The corpus is a list of file names ({texts[:3]!r:.80}...), and not of texts. Give their folder "
            "or a glob instead, such as 'texts/*.txt'."
        )
    # A few tokens, such as "don't", are cut in two even in a list of words.
    spaceless = texts and all(len(text.split()) == 1 for text in texts)
    if spaceless and len(inputs.tokenizer.split("\n".join(texts))) < 1.5 * len(texts):
        raise CorpusError(
            f"The corpus is a flat list of words ({texts[:3]!r:.80}...), so no word has a context. "
            'Give a list of sentences, each a text or a list of tokens: [["the", "cat"], ["a", "dog"]].'
        )


def _call_on_epoch(
    on_epoch: Callable[[int, Model], object],
    inputs: Inputs,
    job: Job,
    corpus: EncodedCorpus,
    trained: "Trained",
) -> None:
    if not trained.ended_epoch:
        return
    with trained.progress.paused():
        tables = {name: table.copy() for name, table in trained.tables.items()}
        model = inputs.completed(model_of(job.settings, corpus, tables, trained.earlier))
        model.info["loss"] = trained.progress.epoch_losses
        on_epoch(trained.ended_epoch, model)


def _curve_scorer(job: Job, corpus: EncodedCorpus, benchmarks: list[Any] | None) -> AfterRound | None:
    from w2v.curve import CurveScorer

    return CurveScorer.of(job.settings, corpus, benchmarks or [])


def _fit(
    job: Job,
    corpus: EncodedCorpus,
    earlier: EarlierTables | None,
    terminal: Terminal,
    callbacks: list[AfterRound | None],
) -> Model:
    import torch  # only now, so that a mistake is reported without the seconds that this takes

    from w2v.training.engine import Worker
    from w2v.training.fit import Observer, Trained, fit

    class Showing(Observer):
        def after_round(self, trained: Trained) -> None:
            bar.show(trained.progress)
            for callback in filter(None, callbacks):
                callback(trained)

    on_gpu = job.settings.train.device == "gpu"
    device = torch.device("cuda", torch.cuda.current_device()) if on_gpu else torch.device("cpu")
    threads = int(job.settings.train.threads)
    if not job.settings.window_kernel and _is_forked():
        threads = 1  # torch's threads do not survive a fork, and it would wait for them for ever
    terminal.say(f"Training: {job}")
    with TrainingBar(terminal, job.plan.epochs, corpus.tokens) as bar:
        trained = fit(job, corpus, Worker(device, threads), Showing(), earlier=earlier)
    model = model_of(job.settings, corpus, trained.tables, earlier)
    model.info["loss"] = trained.progress.epoch_losses
    model.info["seconds"] = trained.progress.seconds
    if trained.progress.curve:
        model.info["curve"] = trained.progress.curve
    return model


def _is_forked() -> bool:
    """Whether this process is a fork of another, and not a program that was started anew."""
    if sys.platform != "linux":
        return False
    after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2]
    return bool(int(after_name.split()[6]) & _FORKED_WITHOUT_EXEC)


def _benchmarks(settings: Settings) -> list[Any] | None:
    """The benchmarks to score, or None if no option asks for scores."""
    scoring = settings.evaluation
    if scoring.center:
        raise SettingsError("A model is not centred. Ask it for model.vectors(center=True).")
    has_files = (
        scoring.similarity or scoring.analogy or scoring.sequences or scoring.classes or settings.is_for_texts
    )
    if not (settings.export.strategy == "best" or settings.corpus.holdout or scoring.every or has_files):
        return None
    from w2v.evaluation.run import asked_benchmarks

    return asked_benchmarks(scoring)


def _judge(
    model: Model, scored: Model, settings: Settings, corpus: EncodedCorpus, benchmarks: list[Any] | None
) -> None:
    """Put the model's strategy, its warnings and any scores into its `info`, and issue the warnings.

    The scores are those of `scored`, which was trained with `settings` on `corpus`. Usually it is `model`.
    """
    from w2v.evaluation.findings import findings, reported_on_texts
    from w2v.evaluation.run import choose_export, score, with_heldout

    evaluation = score(
        scored, [] if benchmarks is None else with_heldout(benchmarks, settings, corpus), settings
    )
    if benchmarks is not None:
        model.info.update(scores=evaluation.scores, **reported_on_texts(evaluation))
    model.info.update({key: scored.info[key] for key in ("curve", "cosine_weight") if key in scored.info})
    model.set_default(*choose_export(evaluation, settings))
    model.info["warnings"] = findings(model, evaluation, model.default_scorer, settings.is_for_texts)
    for text in model.info["warnings"]:
        _warn(text)


def _terminal(progress: bool | None) -> Terminal:
    """The terminal for the bars: standard error, or a stream that nobody reads."""
    terminal = Terminal(sys.stderr)
    is_shown = terminal.is_interactive if progress is None else progress
    return terminal if is_shown else Terminal(io.StringIO())


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Remove the variables that our imports add. Any other change may be another thread's, and stays."""
    absent = [name for name in SET_BY_LIBRARIES if name not in os.environ]
    try:
        yield
    finally:
        for name in absent:
            os.environ.pop(name, None)

"""A session is what a run and a search share: checked inputs, a folder, an MLflow run and a cluster."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from w2v.cluster.connection import Cluster, address_of, connect, connected
from w2v.cluster.credentials import secrets_shared
from w2v.config.settings import Settings, idle_warnings
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.manifest import cached_corpus
from w2v.corpus.mappers import Mapper
from w2v.corpus.sources.gone import GoneSource
from w2v.errors import W2VError
from w2v.evaluation.labels import read_labels
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.run import asked_benchmarks
from w2v.inputs import Inputs, unheard
from w2v.io import privacy
from w2v.io.addresses import masked
from w2v.io.folder import Folder
from w2v.io.terminal import Terminal, quiet_terminal
from w2v.io.text import visible
from w2v.orchestration.folder import RunFolder, cache_folder, open_run_folder
from w2v.orchestration.record import mlflow_run_of
from w2v.orchestration.repeat import check_repeat
from w2v.orchestration.request import Request
from w2v.tracking.tracker import Run, Tracker, tracking_uri
from w2v.training.earlier import EarlierTables
from w2v.training.layout import Node, fit_layout, this_machine
from w2v.training.result import Result
from w2v.training.versions import versions


@dataclass(kw_only=True)
class Session:
    """The open resources of one run or search, which `open_session` makes and each stage receives."""

    inputs: Inputs
    benchmarks: list[Benchmark]
    """The built-in benchmarks and the user's files. `with_heldout` adds those of the holdout."""
    labels: dict[str, str] | None
    """The display name of each key, such as an item's title, from the file `evaluation.labels`."""
    folder: RunFolder
    terminal: Terminal
    tracker: Tracker
    cluster: Cluster
    nodes: list[Node]
    sweep_name: str | None
    """This job's name in a Hydra sweep, or None. The sweep then prints the output path and how to resume."""
    run: Run | None = None
    """The parent MLflow run, once `track` has started it."""
    earlier: EarlierTables | None = None
    """The tables that training starts from, once `share_earlier_tables` has made them."""
    encode_seconds: float = 0.0

    @property
    def settings(self) -> Settings:
        return self.inputs.settings

    def warn(self, text: str) -> None:
        self.terminal.say(f"Warning: {text}")

    def warn_of_idle_settings(self, trained: Sequence[Settings]) -> None:
        """Warn of each given setting that has no effect on any of the models to be trained."""
        for warning in idle_warnings(self.settings, trained):
            self.warn(warning)

    def encode(self) -> EncodedCorpus:
        """The corpus from the cache, or encoded now by Ray Data. Its account is shown."""
        with self._encoding() as mapper:
            corpus = self.inputs.encode(cache_folder(self.settings), mapper, self.warn)
        for sentence in corpus.sentences(self.settings.noun):
            self.terminal.say(sentence)
        return corpus

    def encode_for_scoring(self, inputs: Inputs | None = None) -> EncodedCorpus | None:
        """The corpus with w2v's own holdout, if `inputs`, by default the session's, ask for that."""
        with self._encoding() as mapper:
            return (inputs or self.inputs).encode_for_scoring(cache_folder(self.settings), mapper, self.warn)

    @contextmanager
    def _encoding(self) -> Iterator[Mapper]:
        """Yield the mapper that runs on the cluster, and add the block's time to `encode_seconds`."""
        from w2v.cluster.data import RayMapper  # imports Ray

        started = time.perf_counter()
        yield RayMapper(
            sum(node.cores for node in self.nodes),
            not self.cluster.private,
            partial(self.terminal.stage_bar, self.inputs.source.name),
            self.settings.ray.wait_seconds,
            self.terminal.say,
        )
        self.encode_seconds += time.perf_counter() - started

    def share_earlier_tables(self, corpus: EncodedCorpus) -> Folder | None:
        """Save the tables of `train.init` for the workers. Returns their folder, or None if it is unset."""
        self.earlier = self.inputs.earlier_tables(corpus, unheard if self.earlier else self.warn)
        if self.earlier is None:
            return None
        folder = self.folder.state / "earlier"
        self.earlier.save(folder)
        return folder

    def result(self, settings: Settings, corpus: EncodedCorpus, checkpoints: Folder) -> Result:
        """The result of the training whose last checkpoint is in this folder."""
        result = Result.from_checkpoint(settings, corpus, checkpoints, self.earlier)
        return replace(result, model=self.inputs.completed(result.model))

    def track(self, model_name: str, params: dict[str, Any], corpus: EncodedCorpus) -> None:
        """Start the parent MLflow run, or go on with the one that this folder has in this store.

        Either way, the folder is marked as started. `model_name` is part of the run's default name. `params`
        holds the nested settings to log, and must have the group `corpus`.
        """
        tracker, record = self.tracker, self.folder.record
        tracker.check()
        own_id = record.mlflow_run if record.tracking_uri == tracker.uri else None
        if own_id and tracker.has_run(own_id).result():
            self.run = tracker.resume_run(own_id)
            self.folder.accept()
            return
        self.run = tracker.start_run(
            self._run_name(model_name, corpus), params, {"run.dir": str(self.folder.path)}
        )
        profile = {"rows": corpus.rows, "tokens": corpus.tokens, "vocab_size": corpus.vocab_size}
        tracker.log_dataset(self.run, corpus.name, corpus.key, params["corpus"], profile)
        run_id = None if self.run.exception() else self.run.result()
        earlier_uri, earlier_id = mlflow_run_of(self.settings.train.init)
        if earlier_id and run_id:
            tracker.set_tags(self.run, {"continues": earlier_id, "continues.tracking_uri": earlier_uri})
            if earlier_uri == tracker.uri:
                tracker.link_runs(earlier_id, run_id)
        self.folder.accept(mlflow_run=run_id, tracking_uri=tracker.uri)

    def track_child(
        self, name: str, settings: Settings, tags: dict[str, str], params: dict[str, Any] | None = None
    ) -> Run:
        """Start an MLflow run under the parent. It has its model's settings, so that a filter can find it."""
        groups = settings.to_dict()
        shaping = {group: groups[group] for group in groups if group not in ("run", "tracking", "ray")}
        identity = {
            "loss": settings.loss.name,
            "seed": str(settings.seed),
            "corpus": visible(self.inputs.source.name),
        }
        return self.tracker.start_run(name, shaping | (params or {}), identity | tags, self.run)

    def _run_name(self, model_name: str, corpus: EncodedCorpus) -> str:
        given, path = self.settings.tracking.name, self.folder.path
        if self.sweep_name:
            return f"{self.sweep_name} ({given or path.parent.name})"
        corpus_name = "/".join(Path(corpus.name).parts[-2:])
        return given or f"{corpus_name} {model_name} ({path.name})"


@contextmanager
def open_session(request: Request, sweep_name: str | None = None) -> Iterator[Session]:
    """Open all that a run or a search needs. What can be refused without Ray is refused before it starts."""
    inputs = _open_inputs(request)
    settings = inputs.settings
    benchmarks = asked_benchmarks(settings.evaluation)
    repeat_warning = request.repeated and check_repeat(request.repeated, inputs, request.given_keys)
    labels = None
    if settings.evaluation.labels:
        labels = read_labels(
            settings.evaluation.labels, settings.evaluation.encoding or settings.corpus.encoding
        )
    machine = None
    if address_of(settings.ray) is None and not connected():
        machine = this_machine(settings)
        fit_layout(settings, [machine])
    uri = _tracking_uri(request)
    for address in filter(None, (settings.run.storage, settings.corpus.cache)):
        Folder.at(address).check()

    with (
        open_run_folder(replace(request, settings=settings), inputs.corpus_key()) as folder,
        quiet_terminal(folder.path / "ray.log") as terminal,
    ):
        for output in (Folder.at(folder.path), folder.state):
            inputs.keep_private(output)
        if repeat_warning:
            terminal.say(f"Warning: {repeat_warning}")
        source = inputs.source
        if isinstance(source, GoneSource):
            terminal.say(f"{source.name} cannot be opened now, so its encoded copy in the cache is used.")
        folder.remember(source={"name": source.name, "fingerprint": source.fingerprint})
        if not request.resumed:
            library_versions = versions(inputs.tokenizer.name)
            folder.remember(
                working_folder=str(Path.cwd()), versions=library_versions, checksums=inputs.checksums
            )
        tracker = Tracker(uri, settings.tracking.experiment)
        imports = threading.Thread(target=_import_slow_libraries, daemon=True)
        imports.start()  # while Ray's servers start
        shared_folders = [folder.state, cache_folder(settings)]
        with connect(settings.ray) as cluster, secrets_shared(shared_folders):
            if cluster.dashboard:
                token = f" (it asks for the token in {cluster.token_file})" if cluster.token_file else ""
                terminal.say(f"Ray dashboard: {cluster.dashboard}{token}")
            imports.join()
            import ray.train  # noqa: F401  (here, since two threads must not import one package at once)

            from w2v.cluster.nodes import await_nodes, check_shared, private_node

            tracker.open()
            earlier_workers = folder.record.workers
            nodes = (
                [private_node(machine)] if machine else await_nodes(settings, terminal.say, earlier_workers)
            )
            check_shared(shared_folders)
            session = Session(
                inputs=inputs,
                benchmarks=benchmarks,
                labels=labels,
                folder=folder,
                terminal=terminal,
                tracker=tracker,
                cluster=cluster,
                nodes=nodes,
                sweep_name=sweep_name,
            )
            with _ending(session):
                yield session


def _import_slow_libraries() -> None:
    for name in ("pandas", "torch", "sklearn.manifold"):
        import_module(name)


def _open_inputs(request: Request) -> Inputs:
    """The inputs. Those of a resumed run are taken as they were when it began."""
    record = request.resumed
    if record is None:
        return Inputs.open(request.settings, inherit=request.repeated is None)
    settings = request.settings
    has_same_path = settings.corpus.path == record.settings["corpus"]["path"]
    inputs = Inputs.open(
        settings,
        inherit=False,
        rules_version=record.tokenizer_version,
        known_source=record.source if has_same_path else None,
    )
    if isinstance(inputs.source, GoneSource):
        cache, key = cache_folder(settings), inputs.corpus_key()
        if not cached_corpus(cache, key, inputs.source.name):
            raise inputs.source.error
        # The entry in the cache is as private as the files were, so it stands in for them.
        inputs = replace(inputs, guarded=inputs.guarded + privacy.guarded([Path(str(cache / key))]))
    earlier = inputs.earlier
    if earlier and not record.keeps_tree:
        earlier = replace(earlier, model=replace(earlier.model, nodes=None))
    return replace(inputs, earlier=earlier)


def _tracking_uri(request: Request) -> str:
    """A resumed run keeps its store, even from another working folder, unless it is given a new one."""
    record, tracking = request.resumed, request.settings.tracking
    if record and record.tracking_uri and tracking.uri == record.settings["tracking"]["uri"]:
        return record.tracking_uri
    return tracking_uri(tracking)


@contextmanager
def _ending(session: Session) -> Iterator[None]:
    """Close the MLflow run as the work ended, and say where things are."""
    terminal, tracker = session.terminal, session.tracker
    status = "FAILED"
    try:
        yield
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        if not session.sweep_name:
            terminal.say(f"Stopped. To go on, {session.folder.how_to_resume()}")
        raise
    except OSError as error:
        if not session.folder.record.started:
            raise
        advice = f"Nothing saved is lost. Once that is mended, {session.folder.how_to_resume()}"
        raise W2VError(f"{masked(str(error))}. {advice}") from error
    finally:
        if session.run:
            tracker.end_run(session.run, status)
        tracker.flush()
    if failures := tracker.failures:
        terminal.say(f"Warning: {len(failures)} calls to MLflow failed, the first with: {failures[0]}")
    if not session.sweep_name:
        terminal.say(f"Output: {session.folder.path}")
        terminal.say(f"To repeat it: {session.folder.how_to_repeat()}")
        terminal.say(tracker.viewing())

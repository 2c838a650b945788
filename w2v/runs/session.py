"""What a run and a search share: checked inputs, an output folder, an MLflow run and a cluster."""

import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from w2v.cluster.connection import Cluster, address_of, connect, connected
from w2v.config.overrides import override_key
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.encoding import corpus_key, encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.sources.columns import MadeSource, Source
from w2v.corpus.tokenizers import Tokenizer, load_tokenizer
from w2v.errors import W2VError
from w2v.evaluation.delimited import read_labels
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.run import asked_benchmarks
from w2v.io.addresses import hidden, masked
from w2v.io.folder import Folder
from w2v.io.terminal import Terminal, quiet_terminal
from w2v.runs.folder import (
    RunFolder,
    cache_folder,
    mlflow_run_of,
    open_run_folder,
    refuse_writing_into,
    saved_versions,
)
from w2v.tracking.tracker import Run, Tracker, tracking_uri
from w2v.training.continued import Init
from w2v.training.layout import Node, fit_layout, this_machine
from w2v.training.result import Result


@dataclass
class Session:
    settings: Settings
    config: dict[str, Any]
    source: Source | MadeSource
    tokenizer: Tokenizer
    benchmarks: list[Benchmark]
    folder: RunFolder
    terminal: Terminal
    tracker: Tracker
    cluster: Cluster
    nodes: list[Node]
    init: Init | None = None
    labels: dict[str, str] | None = None
    sweep_name: str | None = None
    """The name of this job in a Hydra sweep, which says by itself where things are and how to resume."""
    run: Run | None = None
    encode_seconds: float = 0.0

    def warn(self, text: str) -> None:
        self.terminal.say(f"Warning: {text}")

    def post_origin(self, corpus: EncodedCorpus) -> Folder | None:
        """Put the tables of `train.init` where every worker finds them."""
        if self.init is None:
            return None
        self.init.origin(self.settings, corpus, self.warn).save(folder := self.folder.state / "origin")
        return folder

    def result(self, settings: Settings, corpus: EncodedCorpus, folder: Folder) -> Result:
        result = Result.from_checkpoint(settings, corpus, folder)
        return replace(result, model=self.init.finished(result.model, corpus)) if self.init else result

    def encode(self) -> EncodedCorpus:
        """The corpus from the cache, or through Ray Data."""
        from w2v.cluster.data import RayMapper

        def announce(line: str) -> None:
            self.terminal.status(f"Reading {self.source.name}: {line}")

        started = time.perf_counter()
        mapper = RayMapper(sum(node.cores for node in self.nodes), not self.cluster.private, announce)
        cache = cache_folder(self.settings)
        corpus = encode_corpus(
            self.source,
            self.tokenizer,
            self.settings,
            cache,
            mapper,
            self.warn,
            self.init.known if self.init else None,
        )
        sizes = f"{corpus.rows:,} rows, {corpus.tokens:,} tokens, {corpus.vocab_size:,} words"
        self.terminal.say(f"Corpus: {sizes}")
        self.encode_seconds += time.perf_counter() - started
        return corpus

    def track(self, name: str, config: dict[str, Any], corpus: EncodedCorpus) -> Run:
        """Start the parent MLflow run, or go on with the one that this folder has in this store."""
        self.tracker.check()
        run_id = self.folder.record.get("mlflow_run")
        if run_id and self.folder.record["tracking_uri"] == self.tracker.uri:
            self.run = self.tracker.resume_run(run_id)
            self.folder.accept()
            return self.run
        short_name = "/".join(Path(corpus.name).parts[-2:])
        if self.sweep_name:
            name = f"{self.sweep_name} ({self.settings.tracking.name or self.folder.path.parent.name})"
        else:
            name = self.settings.tracking.name or f"{short_name} {name} ({self.folder.path.name})"
        self.run = self.tracker.start_run(name, config, {"run.dir": str(self.folder.path)})
        profile = {"rows": corpus.rows, "tokens": corpus.tokens, "vocab_size": corpus.vocab_size}
        self.tracker.log_dataset(self.run, corpus.name, corpus.key, config["corpus"], profile)
        run_id = None if self.run.exception() else self.run.result()
        uri, earlier = mlflow_run_of(self.settings.train.init)
        if earlier and run_id:
            self.tracker.set_tags(self.run, {"continues": earlier, "continues.tracking_uri": uri})
            if uri == self.tracker.uri:
                self.tracker.link_runs(earlier, run_id)
        self.folder.accept(mlflow_run=run_id, tracking_uri=self.tracker.uri)
        return self.run


@contextmanager
def open_session(
    settings: Settings, config: dict[str, Any], overrides: list[str], sweep_name: str | None = None
) -> Iterator[Session]:
    """All that can be refused without Ray is refused before it starts."""
    config, overrides = hidden(config), hidden(overrides)
    settings = Settings.from_dict(hidden(settings.to_dict()))
    for group, version in saved_versions(settings).items():
        if version != getattr(settings, group).version:
            settings, config[group]["version"] = settings.changed({f"{group}.version": version}), version
            overrides = [*overrides, f"{group}.version={version}"]
    if init := Init.open(settings):
        refuse_writing_into(settings)
        given = {"tokenizer.name" if key == "tokenizer" else key for key in map(override_key, overrides)}
        settings = init.inherited(settings, given)
    machine = None
    if address_of(settings.ray) is None and not connected():
        machine = this_machine(settings)
        fit_layout(settings, [machine])
    benchmarks = asked_benchmarks(settings.evaluation)
    labels = read_labels(settings.evaluation.labels) if settings.evaluation.labels else None
    tokenizer = load_tokenizer(settings.tokenizer.name, settings.tokenizer.path)
    tokenizer = init.tokenizer(tokenizer) if init else tokenizer
    source, uri = open_source(settings.corpus), tracking_uri(settings.tracking)
    key = corpus_key(source, tokenizer, settings, init.known if init else None)
    for address in filter(None, (settings.run.storage, settings.corpus.cache)):
        Folder.at(address).check()
    with (
        open_run_folder(settings, config, overrides, key) as folder,
        quiet_terminal(folder.path / "ray.log") as terminal,
    ):
        if settings.tracking.uri == folder.record["config"]["tracking"]["uri"]:
            uri = folder.record.get("tracking_uri", uri)  # even from another working folder
        tracker = Tracker(uri, settings.tracking.experiment)
        imports = threading.Thread(target=lambda: list(map(import_module, ["pandas", "torch"])), daemon=True)
        imports.start()  # while Ray's servers start
        with connect(settings.ray) as cluster:
            if cluster.dashboard:
                token = f" (it asks for the token in {cluster.token_file})" if cluster.token_file else ""
                terminal.say(f"Ray dashboard: {cluster.dashboard}{token}")
            imports.join()
            import ray.train  # noqa: F401  (here, since two threads must not import one package at once)

            from w2v.cluster.nodes import await_nodes, check_shared, private_node

            tracker.open()
            if machine:
                nodes = [private_node(machine)]
            else:
                nodes = await_nodes(folder.with_its_workers(settings), terminal.say)
            check_shared([folder.state, cache_folder(settings)])
            session = Session(
                settings,
                config,
                source,
                tokenizer,
                benchmarks,
                folder,
                terminal,
                tracker,
                cluster,
                nodes,
                init,
                labels,
                sweep_name,
            )
            with _ending(session):
                yield session


@contextmanager
def _ending(session: Session) -> Iterator[None]:
    """Close the MLflow run as the work ended, and say where things are."""
    terminal, tracker, status = session.terminal, session.tracker, "FAILED"
    resuming = f"run it with: {shlex.quote(f'run.dir={session.folder.path}')} run.resume=true"
    try:
        yield
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        if not session.sweep_name:
            terminal.say(f"Stopped. To go on, {resuming}")
        raise
    except OSError as error:
        if not session.folder.record.get("started"):
            raise
        advice = f"Nothing saved is lost. Once that is mended, to finish the run, {resuming}"
        raise W2VError(masked(f"{error}. {advice}")) from error
    finally:
        if session.run:
            tracker.end_run(session.run, status)
        tracker.flush()
    if failures := tracker.failures:
        terminal.say(f"Warning: MLflow refused {len(failures)} calls, first with: {failures[0]}")
    if not session.sweep_name:
        terminal.say(f"Output: {session.folder.path}")
        terminal.say(tracker.viewing())

"""The stages in which a search trains: choose the objective, run the trials, and repeat the best ones.

`workflows/tune.py` calls them in this order, and ends with `conclusion.conclude`.
"""

from collections.abc import Collection
from dataclasses import replace

from w2v.cluster.nodes import await_free, self_tested
from w2v.config.settings import OWN_HOLDOUT, Settings
from w2v.config.tune import TuneSettings
from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import SettingsError
from w2v.evaluation.run import are_items, with_heldout
from w2v.evaluation.spelling import without_giveaways
from w2v.io.folder import Folder
from w2v.orchestration.session import Session
from w2v.search.ledger import Ledger
from w2v.search.objective import Objective, objective_weights
from w2v.search.schedule import rate_trials
from w2v.search.space import Space
from w2v.search.trial import TrialRunner
from w2v.search.tuner import Tuner
from w2v.training.defaults import for_corpus
from w2v.training.layout import check_memory, fit_layout

SMALL_CORPUS = 10_000_000
"""Under this many tokens, the benchmarks have too few known words to rank the trials alone."""
COMPOSED_WARNING = (
    "An earlier release began this search, and counted composed words in its trials' scores. Those are too "
    "high beside the scores of any further trial. For a ranking that holds, start a new search."
)
SHARED_GPU_WARNING = (
    "Trials that share a GPU take turns on it, so their seconds do not compare. The repeats on other seeds "
    "each get a whole GPU."
)


def choose_objective(session: Session, tune: TuneSettings, pinned: Collection[str]) -> Objective:
    """Encode the corpus, and choose the scores that rank the trials. `pinned` has the overridden keys.

    The trials train with a holdout if `corpus.holdout` is `auto`, if no benchmark covers the corpus, or if it
    is so small that the benchmarks alone could not tell them apart.
    """
    settings, whole = session.settings, session.encode()
    with_holdout = session.encode_for_scoring()
    has_ngrams = bool(settings.model.max_n or Space(tune, settings, pinned).keys() & {"model.max_n"})
    objective = None if with_holdout else _objective(session, tune, has_ngrams, settings, whole)
    is_free = (
        tune.objective == ("auto",)
        and "corpus.holdout" not in pinned
        and not session.folder.record.began_with_0_1
    )
    has_own_task = settings.evaluation.sequences or settings.evaluation.texts or settings.evaluation.pairs
    is_thin = is_free and whole.tokens < SMALL_CORPUS and not has_own_task
    if settings.corpus.holdout == 0 and (objective is None or is_thin):
        reason = "This corpus is small" if objective else "No benchmark covers this corpus"
        session.terminal.say(f"{reason}, so {OWN_HOLDOUT:.0%} of its rows are held out.")
        asking = replace(session.inputs, settings=settings.changed({"corpus.holdout": "auto"}))
        with_holdout = session.encode_for_scoring(asking)
    if with_holdout:
        objective = _objective(session, tune, has_ngrams, settings.with_holdout(), with_holdout, whole)
    if objective is None:
        raise SettingsError(
            f"Nothing can rank the trials: no benchmark covers this corpus, and a holdout of its "
            f"{whole.rows:,} rows leaves no pairs of words to score. "
            "Raise corpus.holdout, or give evaluation.similarity."
        )
    return objective


def _objective(
    session: Session,
    tune: TuneSettings,
    has_ngrams: bool,
    settings: Settings,
    corpus: EncodedCorpus,
    whole: EncodedCorpus | None = None,
) -> Objective | None:
    """The objective for trials on this corpus, or None if nothing can rank them."""
    record, benchmarks = session.folder.record, with_heldout(session.benchmarks, settings, corpus)
    if has_ngrams and tune.objective == ("auto",) and not record.began_with_0_1:
        benchmarks = without_giveaways(benchmarks, settings.model, corpus.words())
    names = objective_weights(tune.objective, benchmarks, settings, corpus, record)
    used = [benchmark for benchmark in benchmarks if set(benchmark.score_names) & set(names)]
    centred_too = not record.began_with_0_1
    return Objective(corpus, used, names, tune.milestones, settings, whole, centred_too) if names else None


def search(
    session: Session, tune: TuneSettings, pinned: Collection[str], objective: Objective
) -> tuple[Tuner, Ledger]:
    """Choose the trials' hardware, start the parent MLflow run, and run the trials.

    Returns the tuner, which `repeat_contenders` uses again, and the ledger of the trials.
    """
    corpus, terminal = objective.corpus, session.terminal
    settings = for_corpus(_base_settings(objective.settings), corpus)
    items = settings.corpus.kind == "graph" or are_items(settings, corpus.tokenizer.name)
    began_with_0_1 = session.folder.record.began_with_0_1
    space = Space(tune, settings, pinned, items, None if began_with_0_1 else corpus.vocab_size)
    largest = list(space.largest(settings))
    # All trials share one layout, so they use GPUs only if every kind of model among them can.
    session.nodes = self_tested(session.nodes, largest)
    layout = fit_layout(settings, session.nodes)
    if layout.notice:
        terminal.say(layout.notice)
    trials_in_memory = min(check_memory(model, corpus.vocab_size, layout, session.nodes) for model in largest)
    _check_against_earlier_model(session, space)
    session.warn_of_idle_settings([settings, *largest])
    if began_with_0_1 and (settings.model.max_n or corpus.tokenizer.name == "korean"):
        session.warn(COMPOSED_WARNING)
    await_free(layout, settings, terminal.say)

    session.track("search", settings.to_dict() | {"tune": tune.model_dump()}, corpus)
    session.folder.remember(workers=layout.workers)
    terminal.say(f"Searching: {tune.trials} trials of {layout}, ranked by {', '.join(objective.names)}")
    for sentence in _plan(space, settings, tune):
        terminal.say(sentence)
    if layout.gpu and layout.workers == 1 and tune.sharing_a_gpu > 1:
        session.warn(SHARED_GPU_WARNING)
    earlier = session.share_earlier_tables(corpus)
    runner = TrialRunner(settings, layout, objective, session.folder.state, earlier)
    tuner = Tuner(session, tune, runner, trials_in_memory)
    trials = Ledger(Folder.at(session.folder.path), corpus=corpus)
    tuner.search(space, trials)
    return tuner, trials


def _plan(space: Space, settings: Settings, tune: TuneSettings) -> list[str]:
    """The sentences that say what the trials share, and how they are spent."""
    shared = {"model.sample": settings.model.sample, "train.epochs": settings.train.epochs} | space.alike
    sentences = [
        f"Unless searched: {' '.join(f'{key}={value}' for key, value in shared.items())}",
        *space.notices,
    ]
    if each := rate_trials(space):
        needed = 1 + each * len(space.losses)
        spent = f"{each} trials in which only its learning rate varies" if each > 1 else "one trial"
        sentences.append(f"After trial 0, each loss gets {spent}.")
        if tune.trials <= needed:
            sentences.append(
                f"Only the trials past the first {needed} vary other settings. Raise tune.trials."
            )
    return sentences


def _base_settings(settings: Settings) -> Settings:
    """The settings that each trial applies its changes to."""
    # Each trial finds its best strategy. W stands in until then, since every loss has it.
    changes: dict[str, object] = {"export.strategy": "W"}
    # Small trials side by side use a cluster better than one large trial at a time.
    if settings.train.workers == "auto":
        changes["train.workers"] = 1
    if settings.train.threads == "auto":
        changes["train.threads"] = 1
    return settings.changed(changes)


def _check_against_earlier_model(session: Session, space: Space) -> None:
    earlier = session.inputs.earlier
    if earlier is None:
        return
    conflicts = space.keys() & earlier.fixed_settings.keys()
    if conflicts:
        raise SettingsError(f"{min(conflicts)} cannot be searched, since train.init fixes it.")


def repeat_contenders(tuner: Tuner, trials: Ledger) -> Ledger:
    """Train the contenders on other seeds, the slowest first. Returns the ledger of these repeats."""
    base, seeds = tuner.runner.settings, tuner.settings.seeds
    repeats = Ledger(trials.folder, "repeat")
    for trial in sorted(trials.contenders(base.loss.name), key=lambda trial: -trial.seconds):
        for offset in range(1, seeds):
            seed = (base.seed + offset) % 2**63
            params = {"trial": trial.number, "seed": seed}
            if all(repeat.params != params for repeat in repeats.trials):
                repeats.add(params, trial.changes | {"seed": seed}, trial.settings(base))
    if repeats.unended():
        tuner.session.terminal.say(
            f"Repeating the winner, the finalists and trial 0, for {seeds} seeds in all"
        )
        tuner.repeat(repeats)
    return repeats

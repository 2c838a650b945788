"""A forecast of how long a job trains on some workers, from its real plan and turns and from unit costs.

`train.workers=auto` chooses by it, with costs that were measured once. The benchmark's projection measures
them anew. A round takes this long:

    take and apply + max(half of the kernel + the exchange's CPU time, the exchange) + the other half
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.kernels.step import StepSpec
from w2v.parallel.change import Change
from w2v.parallel.threads import LEAST_TOKENS
from w2v.parallel.turns import LONGEST_PERIOD
from w2v.training.corpus import Corpus
from w2v.training.distributed import ReplicatedEngine, table_periods
from w2v.training.fused import FusedEngine, has_working_sets, step_spec
from w2v.training.job import make_plan, prepare
from w2v.training.layout import Layout, Node, check_memory, fit_layout
from w2v.training.lexicon import Lexicon
from w2v.training.plan import Plan

SAMPLED_ROWS, SAMPLED_ROUNDS = 4096, 64
"""The most rows of a table, and rounds of a plan, that are worked out. Each stands for its neighbours."""
COUNT_MESSAGES, ROW_MESSAGES = 2, 4
"""The messages to each other worker in a table's exchange: counts, and labels and values, up and down."""
TRIPS_A_TABLE = 8
"""The delays in that exchange. It has four stages, and in each gloo first hears that its peer is ready."""
WIRE_BYTES_A_BYTE = 1.07
"""What crosses a link for each byte of rows: TCP's headers, and its acknowledgements for the other way."""
FIRST_WINDOW, LARGEST_WINDOW = 14_480, 3 << 20
"""The bytes that Linux lets a connection have in flight: at least, and at most."""
LEAST_TIMEOUT = 0.2
"""The seconds that Linux adds to a round trip to get a connection's timeout."""
START_SECONDS = 5
"""How much longer several workers take to start than one."""


@dataclass(frozen=True)
class Costs:
    """What the parts of a round cost, in seconds on one thread. The defaults are a Zen 3's, at dim 128."""

    counting: float = 1.04
    """The factor by which counting updates slows the kernel."""
    with_working_sets: float = 0.94
    all_shared: float = 0.75
    """The speed of a thread among others as a share of a lone one's, with working sets and without."""
    unevenness: float = 0.03
    """The standard deviation of a worker's time for a round, as a share of that time."""
    take: float = 0.14e-6
    merge: float = 0.1e-6
    apply: float = 0.12e-6
    """The three passes' times for a row: one that a worker sends, an owner receives, or all apply."""
    two_threads: float = 1.7
    """How many times as fast two threads make those passes. More threads follow from it by Amdahl's law."""
    handling: float = 0.03e-6
    """What else a row costs on its way up or down. No thread shares this."""
    byte: float = 0.8e-9
    """Sending one byte and receiving one, which two threads do side by side."""
    curvature: float = 5e-3
    round: float = 5e-3
    """A round's fixed times: for making its merges, and for an exchange of no rows without its messages."""
    message: float = 5e-5
    """Sending a message to one worker, and receiving one from it."""


@dataclass(frozen=True)
class Link:
    """Each node's link to the others. The default is 10 Gbit/s within a data centre."""

    bytes_a_second: float = 1.25e9
    delay: float = 1e-4
    """The seconds that a packet takes, one way."""


class Forecast(NamedTuple):
    """The totals of a run, for one worker."""

    rounds: int
    bytes_sent: float
    kernel_seconds: float
    exchange_seconds: float
    """The time that the exchange's work takes from training."""
    waiting_seconds: float
    """The time spent waiting for the link, and for the slowest worker."""

    @property
    def seconds(self) -> float:
        return self.kernel_seconds + self.exchange_seconds + self.waiting_seconds


class _Exchanged(NamedTuple):
    """One exchange, for one worker."""

    weight: float
    """The number of exchanges that it stands for."""
    tokens: float
    """The tokens that the worker trains in its round. The last exchange follows all rounds."""
    rows_up: float
    """The rows that this worker has changed."""
    rows_down: float
    """The rows that any worker has changed."""


def forecast(
    settings: Settings, lexicon: Lexicon, plan: Plan, layout: Layout, token: float, costs: Costs, link: Link
) -> Forecast:
    """The forecast for a job of the fused engine. `token` is a lone thread's seconds for a token."""
    workers, threads = layout.workers, layout.threads
    calls_a_round = (ReplicatedEngine if workers > 1 else FusedEngine).calls_a_round
    may_use_working_sets = has_working_sets(settings, lexicon, threads, len(plan) * calls_a_round)

    def kernel_seconds(tokens: float) -> float:
        """The time of a round in which the worker trains this many tokens."""
        if threads == 1:
            return tokens * token
        uses_them = may_use_working_sets and tokens / calls_a_round >= threads * LEAST_TOKENS
        return tokens * token / threads / (costs.with_working_sets if uses_them else costs.all_shared)

    if workers == 1:
        return Forecast(len(plan), 0, len(plan) * kernel_seconds(plan.length * plan.epochs / len(plan)), 0, 0)

    row_bytes = Change.empty(
        0, settings.model.dim, getattr(torch, settings.train.wire), torch.device("cpu")
    ).row_bytes
    scale = settings.model.dim / 128
    serial_share = np.clip(2 / costs.two_threads - 1, 0, 1)
    on_all_threads = serial_share + (1 - serial_share) / threads
    slowest = NormalDist().inv_cdf((workers - 0.375) / (workers + 0.25)) * costs.unevenness
    tables = 1 if settings.model.tied else 2
    totals = np.zeros(4)
    for weight, tokens, rows_up, rows_down in _exchanges(settings, lexicon, plan, layout):
        kernel = kernel_seconds(tokens) * costs.counting
        sent = (rows_up + rows_down) * row_bytes * (workers - 1) / workers
        passes = (rows_up * costs.take + rows_down * costs.apply) * scale
        foreground = costs.curvature / min(threads, tables) + passes * on_all_threads

        # Counts are awaited before rows are sent. The rows' own messages go out while earlier ones stream.
        messages = costs.message * (workers - 1) * tables
        unshared = costs.round + COUNT_MESSAGES * messages + (rows_up + rows_down) * costs.handling * scale
        merging = rows_up * costs.merge * scale
        sending = ROW_MESSAGES * messages + sent * costs.byte
        background = (unshared + merging + sending) / threads
        transfer = max(sending / min(threads, 2), _link_seconds(sent, workers - 1, kernel / 2, link))
        exchange = unshared + merging * on_all_threads + transfer + TRIPS_A_TABLE * tables * link.delay

        reading = costs.message * (workers - 1) + 2 * link.delay  # the loop's sum of the workers' losses
        waiting = max(0, exchange - kernel / 2 - background) + slowest * kernel + reading
        totals += weight * np.array([sent, kernel, foreground + background, waiting])
    return Forecast(len(plan), *totals.tolist())


def _link_seconds(sent: float, peers: int, pause: float, link: Link) -> float:
    """The time in which TCP sends these bytes to the peers, after a `pause` of some seconds.

    Linux halves a connection's window for each timeout's length of silence, and doubles it in each trip.
    """
    round_trip = 2 * link.delay
    window = min(link.bytes_a_second * round_trip / peers, LARGEST_WINDOW)
    from_the_least = math.log2(max(1, min(window, sent / peers) / FIRST_WINDOW))
    doublings = min(from_the_least, pause / (LEAST_TIMEOUT + round_trip))
    speed = window * peers / round_trip if round_trip else link.bytes_a_second
    return sent * WIRE_BYTES_A_BYTE / speed + doublings * round_trip


def _exchanges(settings: Settings, lexicon: Lexicon, plan: Plan, layout: Layout) -> Iterator[_Exchanged]:
    """A sample of a run's exchanges. A row has changed if any token since its last turn touched it."""
    all_touches = _touches_a_token(settings, lexicon, layout.gpu)
    all_periods = table_periods(settings, lexicon, len(plan), list(map(len, all_touches)))
    stride = -(-len(all_touches[0]) // SAMPLED_ROWS)
    touches = np.concatenate([of_table[stride // 2 :: stride] for of_table in all_touches])
    periods = np.concatenate([of_table[stride // 2 :: stride] for of_table in all_periods]).astype(np.int64)

    def tokens_before(index: int) -> float:
        done = plan[index - 1].done[1] if index > 0 else 0
        return done * plan.length * plan.epochs / plan.workers

    def changed(index: int, rounds_waited: np.ndarray, one_in: np.ndarray | int) -> list[float]:
        since = np.array([tokens_before(index) - tokens_before(index - n) for n in range(LONGEST_PERIOD + 1)])
        expected = touches * since[rounds_waited]
        return [stride * (-np.expm1(-workers * expected) / one_in).sum() for workers in (1, plan.workers)]

    for group in np.array_split(np.arange(len(plan)), min(len(plan), SAMPLED_ROUNDS)):
        index = int(group[len(group) // 2])
        tokens = (tokens_before(int(group[-1]) + 1) - tokens_before(int(group[0]))) / len(group)
        yield _Exchanged(len(group), tokens, *changed(index, periods, periods))
    yield _Exchanged(1, 0, *changed(len(plan), (periods + 1) // 2, 1))


def _touches_a_token(settings: Settings, lexicon: Lexicon, on_gpu: bool) -> list[np.ndarray]:
    """For each table, how often training one token changes each row."""
    spec = step_spec(settings, lexicon)
    as_word = lexicon.counts * spec.keep / lexicon.counts.sum()
    if spec.loss.scores_all_words:
        as_output = np.ones(len(as_word))
    elif lexicon.tree:
        as_output = lexicon.tree.totals(as_word)
    else:
        draws = as_word.sum() * spec.negatives / (1 if on_gpu else spec.noise_uses)
        as_output = as_word + draws * spec.noise / spec.noise.sum()
    if settings.model.tied:
        return [as_word + as_output]
    return [lexicon.composition.totals(as_word) if lexicon.composition else as_word, as_output]


def fastest_layout(settings: Settings, corpus: Corpus, nodes: Sequence[Node], most_workers: int) -> Layout:
    """The layout on these CPU nodes, of up to `most_workers`, on which the job is expected to end first."""
    alone = fit_layout(settings, nodes, most_workers=1)
    if settings.engine == "autograd":  # it exchanges at every step, which costs more than a CPU's step
        return alone
    chosen = prepare(settings, corpus, alone).settings.changed(
        {"train.round_tokens": settings.train.round_tokens}
    )
    lexicon = Lexicon.of(chosen, corpus)
    token = _seconds_a_token(chosen, step_spec(chosen, lexicon), lexicon.counts, corpus.length)

    def seconds(layout: Layout) -> float:
        try:
            check_memory(chosen, len(lexicon.counts), layout, nodes)
        except SettingsError:
            return math.inf
        plan = make_plan(chosen, corpus.length, len(lexicon.counts), layout)
        training = forecast(chosen, lexicon, plan, layout, token, Costs(), Link()).seconds
        return training + (START_SECONDS if layout.workers > 1 else 0)

    sizes = np.unique(np.geomspace(1, most_workers, 16).round().astype(int)).tolist()
    return min((fit_layout(settings, nodes, size) for size in sizes), key=seconds)


def _seconds_a_token(settings: Settings, spec: StepSpec, counts: np.ndarray, length: int) -> float:
    """A rough fit to a Zen 3's thread, from the scores that a window takes. It errs on the quick side."""
    kept_share = counts @ spec.keep / counts.sum()
    line_tokens = counts.sum() / max(1, length - counts.sum())
    predictions = 1 if spec.cbow else min(spec.window + 1, line_tokens)
    scores = predictions * spec.output_uses(counts * spec.keep / (counts @ spec.keep)).sum()
    if spec.loss.scores_all_words:  # many windows share each row of scores
        scores = len(counts) / 32
    window_seconds = (200e-9 + 8.5e-9 * scores) * settings.model.dim / 128
    return float(kept_share * window_seconds * (1.5 if settings.model.max_n else 1))

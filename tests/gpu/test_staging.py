"""The staging buffers on imitation streams, which run their queued work as late as CUDA may."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch

from w2v.kernels.gpu import staging as gpu_staging


class Stream:
    def __init__(self, _device=None):
        self.queue, self.done = [], 0

    def run_until(self, position):
        while self.done < position:
            self.done += 1
            self.queue[self.done - 1]()

    def wait_event(self, event):
        self.queue.append(event.synchronize)

    def wait_stream(self, stream):
        position = len(stream.queue)
        self.queue.append(lambda: stream.run_until(position))


class Event:
    def __init__(self):
        self.synchronize = lambda: None

    def record(self, stream):
        position = len(stream.queue)
        self.synchronize = lambda: stream.run_until(position)


@pytest.fixture
def trainer(monkeypatch):
    streams, empty, copy = [Stream()], torch.empty, torch.Tensor.copy_

    @contextmanager
    def on(stream):
        streams.append(stream)
        yield
        streams.pop()

    def queue_copy(target, source, non_blocking):
        streams[-1].queue.append(lambda: copy(target, source))

    imitations = {"Stream": Stream, "Event": Event, "stream": on, "device": nullcontext}
    for name, imitation in {**imitations, "current_stream": lambda _: streams[-1]}.items():
        monkeypatch.setattr(torch.cuda, name, imitation)
    monkeypatch.setattr(torch, "empty", lambda size, dtype, **_: empty(size, dtype=dtype))
    monkeypatch.setattr(torch.Tensor, "copy_", queue_copy)
    monkeypatch.setattr(gpu_staging, "FIRST_CAPACITY", 4)
    return streams[0]


def test_each_call_sees_its_own_tokens_and_the_host_runs_ahead(trainer):
    stage, seen = gpu_staging.Staging(torch.device("cpu")), []
    calls = [np.full(size, call, np.int32) for call, size in enumerate([3, 4, 2, 9, 0, 30, 5, 5, 5, 5, 5, 5])]
    for number, tokens in enumerate(calls):
        with stage(tokens) as staged:
            trainer.queue.append(lambda staged=staged: seen.append(staged.tolist()))
        assert len(seen) <= max(0, number - 1), "the host waited for the last call's kernels"
    assert seen, "nothing holds the host back"
    trainer.run_until(len(trainer.queue))
    assert seen == [tokens.tolist() for tokens in calls]

"""The exchange's thread, on an imitation of CUDA's per-thread device and stream."""

import threading

import torch

from w2v.parallel.background import Background


def test_work_runs_on_the_workers_gpu_and_on_a_stream_of_its_own(monkeypatch):
    current, events = threading.local(), []

    class Stream:
        def __init__(self, device, name="exchange"):
            self.device, self.name = device, name

        def synchronize(self):
            events.append(f"wait for {self.name} on {self.device}")

    def current_stream(device):
        return getattr(current, "stream", Stream(device, "training"))

    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "current_stream", current_stream)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(current, "device", device))
    monkeypatch.setattr(torch.cuda, "set_stream", lambda stream: setattr(current, "stream", stream))

    background = Background(torch.device("cuda:3"))
    background.submit(lambda: events.append(f"work on {current.device}, {current.stream.name}")).result()
    assert events == [
        "wait for training on cuda:3",
        "work on cuda:3, exchange",
        "wait for exchange on cuda:3",
    ]

"""How far a run has come. It is part of each checkpoint, and is what the driver watches."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta


@dataclass
class Progress:
    rounds: int = 0
    done: float = 0.0
    """The share of the run that is trained."""
    seconds: float = 0.0
    exchange_seconds: float = 0.0
    rows_sent: int = 0
    bytes_sent: int = 0
    """Like `rows_sent`, by all workers together."""
    epoch_totals: list[list[float]] = field(default_factory=list)
    """For each epoch begun: the summed loss, and the number of predictions."""
    points: list[list[float]] = field(default_factory=list)
    """The curves: [done, seconds, mean loss since the point before]."""
    scores: list[float] = field(default_factory=list)
    """A search's objective at each of its milestones."""
    strategy: str | None = None
    """The one that gave the last of `scores`."""

    @property
    def epoch_losses(self) -> list[float]:
        return [loss / max(predictions, 1) for loss, predictions in self.epoch_totals]

    def bar(self, epochs: int, tokens: int) -> str:
        """One line of text, for a corpus of `tokens` an epoch."""
        speed = self.done * epochs * tokens / self.seconds
        left = timedelta(seconds=round(self.seconds * (1 - self.done) / self.done))
        loss = f"loss {self.points[-1][2]:.4f}  " if self.points else ""
        filled = "━" * round(20 * self.done)
        return (
            f"{filled:·<20} epoch {self.done * epochs:.1f}/{epochs}  {speed:,.0f} tokens/s  {loss}{left} left"
        )

    def history(self, epochs: int, tokens: int) -> dict[str, list[float]]:
        """The curves by name, for a corpus of `tokens` an epoch."""
        steps = list(zip([[0.0, 0.0, 0.0], *self.points], self.points, strict=False))
        return {
            "epoch": [done * epochs for done, _, _ in self.points],
            "loss": [loss for _, _, loss in self.points],
            "tokens_per_second": [(b[0] - a[0]) * epochs * tokens / max(b[1] - a[1], 1e-9) for a, b in steps],
        }

"""The settings of a search. Their defaults are in conf/tune/default.yaml, beside the space."""

from typing import Annotated, Any

from w2v.config.groups import Auto
from w2v.config.rules import Rules
from w2v.config.schema import Group


class TuneSettings(Group):
    trials: Annotated[int, Rules(low=1, free_on_resume=True)]
    objective: tuple[str, ...]
    """The names of the scores whose mean ranks the trials. `auto` chooses among those the corpus covers."""
    milestones: Annotated[int, Rules(low=1, high=100)]
    """How often a trial is scored, at equal shares of its training. ASHA may stop it at any but the last."""
    seeds: Annotated[int, Rules(low=1, high=100, free_on_resume=True)]
    """The number of seeds for each finalist, including the original."""
    trials_per_gpu: Annotated[int | Auto, Rules(low=1, high=64, free_on_resume=True)]
    demo_epochs: Annotated[int, Rules(low=1)]
    """What `train.epochs` is on the demo corpus, unless it is given."""
    space: dict[str, Any]
    """The ranges of the settings that vary for all losses."""
    per_loss: dict[str, Any]
    """For each loss, the ranges that are drawn once the loss is known."""
    items: dict[str, Any]
    """The ranges that replace those of `space` and `per_loss` if the corpus holds items or a graph."""

    @property
    def sharing_a_gpu(self) -> int:
        """The number of trials that share a GPU. `auto` is 1, since processes on a GPU only take turns."""
        return 1 if self.trials_per_gpu == "auto" else self.trials_per_gpu

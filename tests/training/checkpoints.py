from w2v.config.settings import TrainSettings
from w2v.training.checkpoint import Checkpointer, load_checkpoint, load_part


def negated(arrays):
    return {
        name: -array if name in ("W", "V") or name.endswith(".exp_avg") else array
        for name, array in arrays.items()
    }


def negate_checkpoint(folder):
    """Negating both tables changes no score, so training goes on to the negated result, bit for bit.

    A resumed run that ignored this checkpoint, or its tables, would end with the usual signs.
    """
    progress, arrays = load_checkpoint(folder)
    parts = sum(name.startswith(f"checkpoint-{progress.rounds:012}.worker") for name in folder.sizes())
    with Checkpointer(TrainSettings(), folder) as checkpointer:
        for rank in range(parts):
            checkpointer.save_part(progress, negated(load_part(folder, progress.rounds, rank)), rank)
        checkpointer.save(progress, negated(arrays))

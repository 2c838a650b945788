from w2v.config.groups import TrainSettings
from w2v.training.checkpoint import Checkpointer, load_checkpoint, load_worker_file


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
            checkpointer.save_worker_file(
                progress, negated(load_worker_file(folder, progress.rounds, rank)), rank
            )
        checkpointer.save(progress, negated(arrays))

from w2v.config.settings import TrainSettings
from w2v.training.checkpoint import Checkpointer, load_checkpoint


def negate_checkpoint(folder):
    """Negating both tables changes no score, so training goes on to the negated result, bit for bit.

    A resumed run that ignored this checkpoint, or its tables, would end with the usual signs.
    """
    progress, arrays = load_checkpoint(folder)
    signed = {
        name: -array if name in ("W", "V") or name.endswith(".exp_avg") else array
        for name, array in arrays.items()
    }
    with Checkpointer(TrainSettings(), folder) as checkpointer:
        checkpointer.save(progress, signed)

"""A job to resume."""

from trainer_support import P, Y

from support.waiting import PATIENCE

NO_INTERVAL = ("--sync-interval-ms", "3600000")


def train(run, steps, predictions=P):
    for _ in range(steps):
        run.update(predictions, Y)


def preempted_job(run):
    """Two good steps, a checkpoint, and three steps that a rewind must undo."""
    train(run, 2)
    run.compute(PATIENCE)
    token = run.state_dict()
    train(run, 3, 1 - P)
    run.close()
    return token

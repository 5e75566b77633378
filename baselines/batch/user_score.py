"""Calls from the heuristics' kernels to a user's scoring function."""

import math

from queuegym.baselines.batch.queue_settings import QueueSettings
from queuegym.batch.state import ClusterState, Job, User
from queuegym.batch.user_functions import call_waiting_job_function
from queuegym.jit import inlined


class NanScoreError(ArithmeticError):
    """A user's function returned NaN, or its machine code raised an exception."""


@inlined
def call_user_score(settings: QueueSettings, job: Job, user: User, state: ClusterState) -> float:
    """Call the C function or, if `settings.is_python`, the Python callable at the address `settings.function`."""
    score = call_waiting_job_function(settings.function, settings.is_python, job, user, state)
    if math.isnan(score):
        raise NanScoreError
    return score

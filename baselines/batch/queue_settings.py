"""The record that the ordered heuristics and their scoring functions share."""

from typing import Protocol

from queuegym.jit import Bool, Float64, Int64, Struct, make_record_dtype


class QueueSettings(Struct, Protocol):
    order: Int64
    mode: Int64
    limit: Int64  # jobs that have waited longer than this have priority, in arrival order
    function: Int64  # the address of a user's scoring function
    is_python: Bool  # whether `function` is a Python callable, not a C function
    ranked_count: Int64
    processed_arrival_count: Int64
    processed_start_count: Int64
    # For fair share: the cached head of the queue, and its score when it was cached.
    head: Int64
    head_score: Float64


QUEUE_SETTINGS_DTYPE = make_record_dtype(QueueSettings)

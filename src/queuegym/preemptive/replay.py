"""Replay of a whole stream under one rule, in a single compiled call."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from queuegym.jit import Kernel, Records, inlined
from queuegym.jit.interrupts import INITIAL_POLL_STATE, poll_interrupt
from queuegym.preemptive.events import ARRIVAL, FINISHED, advance_to_next_decision, apply_admission, dispatch_tasks
from queuegym.preemptive.rules import can_serve_queue, select_tasks
from queuegym.preemptive.state import (
    TRACE_DTYPE,
    HiddenState,
    Machine,
    TraceEntry,
    allocate_scratch,
    allocate_state,
    copy_machine,
    get_hidden_state,
    get_machine,
    reset_state,
)

NO_HORIZONS = np.zeros(0)
_INITIAL_RUNS_PER_TASK = 4


def build_trace(tasks: pd.DataFrame) -> Records[TraceEntry]:
    trace = np.empty(len(tasks), TRACE_DTYPE)
    for name in ("submit", "request", "run", "limit"):
        trace[name] = tasks[name]
    trace["width"] = tasks["cpus"]
    return trace


@inlined
def can_admit(machine: Machine, scratch: Machine, rule: int, no_horizons: NDArray[np.float64]) -> bool:
    """Return whether `rule` would serve all queued tasks and the arriving task."""
    copy_machine(machine, scratch, True)
    return can_serve_queue(scratch, rule, no_horizons, no_horizons)


def _run_trace(
    machine: Machine,
    hidden_state: HiddenState,
    scratch: Machine,
    rule: int,
    admit_all: bool,
    no_horizons: NDArray[np.float64],
) -> None:
    poll_state = INITIAL_POLL_STATE
    while True:
        poll_state = poll_interrupt(poll_state, 1 + machine.state[0].queue_length ** 2)
        decision_type = advance_to_next_decision(machine, hidden_state)
        if decision_type == FINISHED:
            return
        if decision_type == ARRIVAL:
            apply_admission(machine, hidden_state, admit_all or can_admit(machine, scratch, rule, no_horizons))
        else:
            select_tasks(machine, rule)
            dispatch_tasks(machine, hidden_state)


_reset_state_kernel = Kernel(reset_state)
_run_trace_kernel = Kernel(_run_trace, threaded=True)


def replay_trace(
    trace: Records[TraceEntry], cpus: int, rule: int, *, admit_all: bool = False, checkpoint_cost: int = 0
) -> HiddenState:
    """Simulate `trace` under `rule`, and return the final hidden state with every execution interval recorded."""
    run_capacity = _INITIAL_RUNS_PER_TASK * len(trace)
    while True:
        machines, hidden_states = allocate_state(1, trace, len(trace), run_capacity, cpus, checkpoint_cost)
        machine, hidden_state = get_machine(machines, 0), get_hidden_state(hidden_states, 0)
        _reset_state_kernel(machine, hidden_state, 0)
        _run_trace_kernel(machine, hidden_state, allocate_scratch(machine), rule, admit_all, NO_HORIZONS)
        if hidden_state.counters["run_count"][0] <= run_capacity:
            return hidden_state
        run_capacity = int(hidden_state.counters["run_count"][0])  # kernels cannot resize arrays, so repeat the replay

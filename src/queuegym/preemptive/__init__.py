"""The preemptive simulator for tasks with waiting limits, and the feasibility check of a queue."""

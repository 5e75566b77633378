"""Preemptive-v0: its actions, observation and reward."""

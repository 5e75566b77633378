"""`TrainingData`: the workloads and options of one training run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from queuegym.units import parse_duration


@dataclass(frozen=True)
class TrainingData:
    name: str
    workload: Any  # the `workload` argument of the training environments
    validation: Sequence[Any]  # each is replayed completely, to select the checkpoint
    options: Mapping[str, Any]  # environment arguments that are saved with the agent; JSON values
    episode_options: Mapping[str, Any] = field(default_factory=dict)  # environment arguments for training only
    fingerprint: Sequence[str] = ()  # of the training jobs
    settings: Mapping[str, Any] = field(default_factory=dict)  # the algorithm's hyperparameters that the user set
    also: Sequence[Any] = ()  # additional training workloads
    derived_options: tuple[str, ...] = ()  # the durations in `options` that were derived from the workload
    ppo_settings: Mapping[str, Any] = field(default_factory=dict)  # this problem's overrides of `PpoSettings`

    def merge(self, other: TrainingData) -> TrainingData:
        """Return the data for training on both workloads, with the options of `self` and the lower derived limits."""
        limits = {
            name: min(self.options[name], other.options[name], key=partial(parse_duration, name))
            for name in self.derived_options
        }
        return replace(
            self,
            options={**self.options, **limits},
            name=f"{self.name}, {other.name}",
            also=[*self.also, other.workload],
            validation=[*self.validation, *other.validation],
            fingerprint=[*self.fingerprint, *other.fingerprint],
        )

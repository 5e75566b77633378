"""Isolation of a training run from the global state of the calling process."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch.distributions import Distribution

from queuegym.baselines.torch_threads import use_one_torch_thread


@contextmanager
def isolate_process_state(seed: int, device: str) -> Iterator[None]:
    """Seed the global generators, use one PyTorch thread, and disable the validation of distributions.

    All three are restored on exit, also after an exception. With `device="cpu"`, no accelerator is seeded.
    """
    device_type = torch.device(device).type
    is_cpu = device_type == "cpu"
    accelerator_indices = range(0 if is_cpu else torch.get_device_module(device_type).device_count())
    python_state, numpy_state = random.getstate(), np.random.get_state()
    validates_arguments = Distribution._validate_args
    with use_one_torch_thread(), torch.random.fork_rng(accelerator_indices, device_type=device_type):
        try:
            # Stable-Baselines3 samples from the global generators.
            random.seed(seed)
            np.random.seed(seed)
            if is_cpu:
                torch.default_generator.manual_seed(seed)
            else:
                torch.manual_seed(seed)
            Distribution.set_default_validate_args(False)
            yield
        finally:
            Distribution.set_default_validate_args(validates_arguments)
            np.random.set_state(numpy_state)
            random.setstate(python_state)

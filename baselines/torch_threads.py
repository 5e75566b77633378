"""A context in which PyTorch uses one thread."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def use_one_torch_thread() -> Iterator[None]:
    """Use one thread: the layers are too small to parallelise, and reductions must not depend on the core count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)

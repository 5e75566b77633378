"""The window of the `human` mode."""

import math
import os
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

TILE_SCALE = 0.7  # so that four frames fit a laptop's screen


class Window:
    """A pygame window. It stores no pygame objects, so an environment can be copied while the window is open."""

    def __init__(self) -> None:
        self.closed_by_user = False  # once true, episodes run without rendering or a frame rate limit
        self._last_frame_time = -math.inf

    def show(self, frames: Sequence[NDArray[np.uint8]], frames_per_second: float) -> None:
        column_count = math.ceil(math.sqrt(len(frames)))
        scale = 1 if len(frames) == 1 else TILE_SCALE
        height, width = (int(side * scale) for side in frames[0].shape[:2])
        size = column_count * width, math.ceil(len(frames) / column_count) * height
        pygame.display.init()
        if pygame.display.get_driver() in ("x11", "offscreen"):
            # These drivers work without OpenGL. Mesa's OpenGL loads an LLVM that crashes PyTorch's import of Triton.
            os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != size:
            pygame.display.set_caption("queuegym")
            screen = pygame.display.set_mode(size)
        for index, frame in enumerate(frames):
            tile = pygame.transform.smoothscale(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (width, height))
            screen.blit(tile, (index % column_count * width, index // column_count * height))
        time.sleep(max(0.0, 1 / frames_per_second - abs(time.monotonic() - self._last_frame_time)))
        pygame.display.flip()
        self._last_frame_time = time.monotonic()
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            self.closed_by_user = True
            self.close()

    def close(self) -> None:
        pygame.display.quit()

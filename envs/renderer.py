"""The render modes. The drawing modules are imported when the first frame is requested."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.error import ResetNeeded

from queuegym.envs.rendering.scene import Scene
from queuegym.envs.simulator import NOT_RESET, BatchedSimulator
from queuegym.errors import make_unknown_name_error

if TYPE_CHECKING:
    from queuegym.envs.rendering.window import Window

RENDER_METADATA: dict[str, Any] = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 10}
MAX_WINDOW_ENVS = 4  # the number of sub-environments that the window shows


class Renderer:
    """Renders a simulator's episodes from their current state, so that `step` records nothing for rendering."""

    def __init__(self, simulator: BatchedSimulator, mode: str | None, metadata: dict[str, Any]) -> None:
        if mode is not None and mode not in metadata["render_modes"]:
            raise make_unknown_name_error("render mode", mode, metadata["render_modes"])
        self._simulator, self._mode, self._metadata = simulator, mode, metadata
        self._window: Window | None = None

    def render_frames(self, env_indices: Sequence[int] | None = None) -> tuple[Any, ...]:
        """Return a frame per index (default: all): an array, a string, or None if it is shown in the window."""
        with self._simulator.lock:
            return self._render_frames(range(self._simulator.num_envs) if env_indices is None else env_indices)

    def _render_frames(self, env_indices: Sequence[int]) -> tuple[Any, ...]:
        if self._mode == "ansi":
            from queuegym.envs.rendering.text import render_text

            return tuple(render_text(self._build_scene(env_index)) for env_index in env_indices)
        if self._mode == "rgb_array":
            return self._render_images(env_indices)
        if self._mode == "human":
            self._show_frames(env_indices[:MAX_WINDOW_ENVS])
        else:
            gym.logger.warn("render() was called without a render mode. Pass render_mode= to gym.make or gym.make_vec.")
        return (None,) * len(env_indices)

    def attach_to_env(self, env: Any) -> None:
        """Show a frame after each `reset` and `step`. They are overridden per instance, at no cost to other modes."""
        for name in ("reset", "step"):
            setattr(env, name, partial(self._call_and_show, env, name))

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def _call_and_show(self, env: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = getattr(type(env), name)(env, *args, **kwargs)
        self.render_frames()
        return result

    def _show_frames(self, env_indices: Sequence[int]) -> None:
        from queuegym.envs.rendering.window import Window

        self._window = self._window or Window()
        if not self._window.closed_by_user:
            self._window.show(self._render_images(env_indices), self._metadata["render_fps"])

    def _render_images(self, env_indices: Sequence[int]) -> tuple[Any, ...]:
        from queuegym.envs.rendering.image import render_image

        return tuple(render_image(self._build_scene(env_index)) for env_index in env_indices)

    def _build_scene(self, env_index: int) -> Scene:
        if self._simulator.get_episode(env_index).progress["status"][0] == NOT_RESET:
            raise ResetNeeded("There is no episode to render. Call reset() first.")
        return self._simulator.build_scene(env_index)

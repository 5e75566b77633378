"""Gymnasium environments for scheduling jobs on clusters and grids.

Importing the package registers the environments. The public names are listed in `__init__.pyi` and imported on first
access, so that `import queuegym` loads neither Numba nor PyTorch.
"""

import gymnasium
import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _register_env(env_name: str, problem_name: str, class_prefix: str = "", **default_options: object) -> None:
    entry_point_prefix = f"queuegym.envs.{problem_name}.env:{class_prefix or problem_name.capitalize()}"
    gymnasium.register(
        f"queuegym/{env_name}",
        entry_point=f"{entry_point_prefix}Env",
        vector_entry_point=f"{entry_point_prefix}VectorEnv",
        kwargs=default_options,
        # The kernels validate the call order and the actions at a lower cost than these wrappers.
        order_enforce=False,
        disable_env_checker=True,
    )


_register_env("Cluster-v0", "cluster")
_register_env("ClusterAssisted-v0", "cluster", work_conserving=True, starvation_limit="24h")
_register_env("ClusterSelect-v0", "select", "ClusterSelect")
_register_env("Grid-v0", "grid")
_register_env("Mapping-v0", "mapping")
_register_env("Preemptive-v0", "preemptive")

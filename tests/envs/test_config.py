"""The environments' keyword arguments and configs."""

import inspect
from dataclasses import FrozenInstanceError

import gymnasium as gym
import pytest
from gymnasium.envs.registration import load_env_creator

import queuegym
from queuegym.envs.cluster.config import ClusterConfig
from queuegym.envs.config import EnvOptions
from queuegym.envs.grid.config import GridConfig
from queuegym.envs.mapping.config import MappingConfig
from queuegym.envs.preemptive.config import PreemptiveConfig
from queuegym.envs.select.config import SelectConfig

from helpers import make_random_workload

ENV_IDS = [env_id for env_id in gym.registry if env_id.startswith("queuegym/")]
CONFIGS = [
    ClusterConfig(objective={"wait": 2, "cost": 1}, starvation_limit="2h", episode_jobs=None),
    GridConfig(sites=[queuegym.Site("a", 4)], confined=True, reservation_depth=0),
    MappingConfig(interval=5, objective="flow_time", shaped=True),
    PreemptiveConfig(checkpoint_cost="2min", limit_factor=3, assisted=True, split="train"),
    SelectConfig(backfill=False, window=16),
]


def get_env_class(env_id):
    return load_env_creator(gym.spec(env_id).entry_point)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_signatures_and_docstring_match_config_fields(env_id):
    env_class = get_env_class(env_id)
    default_config = env_class.simulator_class.config_class()
    defaults = {name: parameter.default for name, parameter in inspect.signature(env_class).parameters.items()}
    assert defaults == {"workload": None, "render_mode": None, **vars(default_config)}
    assert [name for name in defaults if f"    {name}: " not in env_class.__doc__] == []
    vector_class = load_env_creator(gym.spec(env_id).vector_entry_point)
    (options_type,) = inspect.signature(vector_class).parameters["options"].annotation.__args__
    assert options_type.__optional_keys__ == set(default_config.get_option_names())


def test_env_options_is_the_union_of_all_config_fields():
    config_classes = [get_env_class(env_id).simulator_class.config_class for env_id in ENV_IDS]
    expected = {name for config_class in config_classes for name in config_class.get_option_names()}
    assert EnvOptions.__optional_keys__ == expected


@pytest.mark.parametrize("env_id", ENV_IDS)
@pytest.mark.parametrize("make_env", [gym.make, gym.make_vec])
def test_misspelt_keyword_raises_with_suggestion(env_id, make_env):
    name = max(get_env_class(env_id).simulator_class.config_class.get_option_names(), key=len)
    with pytest.raises(TypeError, match=f"Did you mean '{name}'"):
        make_env(env_id, **{name[:-1]: 4})


def test_env_config_is_normalized_and_frozen():
    env = queuegym.ClusterEnv(make_random_workload(0), starvation_limit="2h", objective={"wait": 1}, window=16)
    assert env.config.get_options() == {"starvation_limit": 7200, "objective": "mean_wait"}
    with pytest.raises(FrozenInstanceError):
        env.config.window = 4


@pytest.mark.parametrize("config", CONFIGS)
def test_get_options_round_trips_through_the_constructor(config):
    assert config != type(config)()
    assert type(config)(**config.get_options()) == config


def test_options_are_filtered_by_role():
    assert CONFIGS[3].get_options("problem") == {"checkpoint_cost": 120, "limit_factor": 3.0}
    assert CONFIGS[3].get_options("episode", "restriction") == {"split": "train", "assisted": True}
    assert GridConfig.get_option_names("interface") == ["window", "job_features", "forecaster", "confined"]


@pytest.mark.parametrize(
    ("config", "options", "expected"),
    [
        (CONFIGS[0], {"starvation_limit": "120min", "objective": "cost", "episode_jobs": 5, "mode": "batch"}, []),
        (CONFIGS[0], {"starvation_limit": None, "window": 16, "forecaster": object()}, ["starvation_limit"]),
        (CONFIGS[1], {"confined": False, "reservation_depth": None, "sites": None}, ["confined", "reservation_depth"]),
        (CONFIGS[2], {"objective": "makespan", "interval": 5.0, "shaped": False}, ["objective"]),
        (CONFIGS[3], {"checkpoint_cost": 120, "limit_base": "1h", "objective": "tasks"}, ["limit_base"]),
    ],
)
def test_find_conflicting_options_compares_normalized_values_that_affect_dynamics(config, options, expected):
    assert config.find_conflicting_options(options) == expected


@pytest.mark.parametrize("config_class", [ClusterConfig, GridConfig, MappingConfig, PreemptiveConfig, SelectConfig])
def test_none_is_rejected_unless_it_is_a_valid_value(config_class):
    for name, default in vars(config_class()).items():
        if default is not None and name not in ("episode_jobs", "job_features"):
            with pytest.raises(queuegym.InputError, match=name):
                config_class(**{name: None})

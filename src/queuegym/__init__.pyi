# The export table. Type checkers read it, and `lazy_loader` parses it at run time, which requires relative imports.

from .batch.result import BatchResult as BatchResult
from .batch.user_functions import FinishedJob as FinishedJob
from .batch.user_functions import WaitingJob as WaitingJob
from .batch.validation import InvalidScheduleError as InvalidScheduleError
from .batch.validation import validate_schedule as validate_schedule
from .envs.cluster.env import ClusterEnv as ClusterEnv
from .envs.grid.env import GridEnv as GridEnv
from .envs.mapping.env import MappingEnv as MappingEnv
from .envs.preemptive.env import PreemptiveEnv as PreemptiveEnv
from .envs.public_state import PublicState as PublicState
from .envs.sb3 import make_sb3_vec_env as make_sb3_vec_env
from .envs.select.env import ClusterSelectEnv as ClusterSelectEnv
from .errors import InputError as InputError
from .evaluation.binding import bind_agent as bind_agent
from .evaluation.comparison import Comparison as Comparison
from .evaluation.comparison import compare as compare
from .evaluation.export.saving import save_agent as save_agent
from .evaluation.ranking import rank as rank
from .evaluation.registry import list_agents as list_agents
from .evaluation.registry import make_agent as make_agent
from .evaluation.registry import register_agent as register_agent
from .evaluation.simulation import simulate as simulate
from .evaluation.training import TrainingResult as TrainingResult
from .evaluation.training import train as train
from .mapping.generator import generate_etc as generate_etc
from .mapping.loading import load_etc as load_etc
from .mapping.result import MappingResult as MappingResult
from .preemptive.check import check_queue as check_queue
from .preemptive.result import PreemptiveResult as PreemptiveResult
from .preemptive.streams import generate_tasks as generate_tasks
from .preemptive.streams import load_tasks as load_tasks
from .protocols import Agent as Agent
from .report.page import Report as Report
from .workloads.forecasts import Forecast as Forecast
from .workloads.forecasts import Forecaster as Forecaster
from .workloads.generator import generate_workload as generate_workload
from .workloads.grid_generator import combine_logs as combine_logs
from .workloads.grid_generator import generate_grid as generate_grid
from .workloads.grid_loading import load_grid as load_grid
from .workloads.loading import load_workload as load_workload
from .workloads.sites import Site as Site
from .workloads.workload import Workload as Workload

__version__: str

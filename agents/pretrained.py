"""The trained agents in the package. `docs/learning.md` lists their commands and scores."""

from dataclasses import dataclass
from pathlib import Path

from queuegym.agents.saved import SavedAgent
from queuegym.baselines.agent_spec import AgentSpec
from queuegym.errors import make_unknown_name_error

FOLDER = Path(__file__).parent / "trained"
LOGS = ("kth-sp2", "sdsc-sp2", "hpc2n", "ctc-sp2", "sdsc-blue")


def _load_agent(name: str = "general") -> SavedAgent:
    return SavedAgent.load(FOLDER / name)


@dataclass(frozen=True)
class _PretrainedSpec(AgentSpec):
    def make_policy(self, option_text: str = "") -> SavedAgent:
        log_name = option_text.strip().lower().replace("_", "-")
        if log_name and log_name not in LOGS:
            raise make_unknown_name_error("pretrained agent", option_text, LOGS)
        return _load_agent(log_name or "general")


PRETRAINED_AGENTS = (
    _PretrainedSpec("pretrained", _load_agent, "Trained on five logs, for use on other logs", "", is_heuristic=False),
    *(
        _PretrainedSpec(
            f"pretrained:{log}", _load_agent, f"pretrained, fine-tuned on {log.upper()}", "", is_heuristic=False
        )
        for log in LOGS
    ),
)

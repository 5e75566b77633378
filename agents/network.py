"""A policy network that scores every slot and site with the same weights, and the agent that uses it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from queuegym.agents.agent_file import AgentFile
from queuegym.baselines.policy import EnvAgent, Policy
from queuegym.baselines.torch_threads import use_one_torch_thread
from queuegym.envs.layout import Layout, Observation

INPUT_GAIN = 4.0  # features in [0, 1] have too little variance for the default initialization


def get_feature_names(layout: Layout) -> dict[str, list[str]]:
    """Return the names of a network's inputs and outputs. They do not depend on the window or the site count."""
    groups = ("verbs", "plain_actions", "job_features", "placement_features", "site_features", "global_features")
    return {group: list(getattr(layout, group)) for group in groups}


class PageEncoder(nn.Module):
    """Encodes each (slot, site) pair. The first job feature must be 0 in empty slots and positive in others."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.window, self.site_count = layout.window, layout.sites
        job_size, placement_size = len(layout.job_features), len(layout.placement_features)
        site_size, global_size = len(layout.site_features), len(layout.global_features)
        self.block_sizes = [
            self.window * job_size,
            self.window * self.site_count * placement_size,
            self.site_count * site_size,
            global_size,
        ]
        # The attribute names of layers are keys in weights.safetensors.
        self.pair = nn.Linear(job_size + placement_size, width, bias=False)
        self.surroundings = nn.Linear(site_size + global_size, width)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embeddings [batch, slot, site, width] and the pooled page summary [batch, 2 * width]."""
        batch_size, site_count = len(observations), self.site_count
        is_present = observations[:, : self.block_sizes[0]].view(batch_size, self.window, 1, -1)[..., :1] > 0
        # Skip the slots that are empty in every row: most queues are shorter than the window.
        slot_count = max(1, int(is_present.any(dim=0).sum()))
        jobs, placements, sites, global_features = torch.split((observations - 0.5) * INPUT_GAIN, self.block_sizes, 1)
        jobs = jobs.view(batch_size, self.window, 1, -1)[:, :slot_count].expand(-1, -1, site_count, -1)
        placements = placements.view(batch_size, self.window, site_count, -1)[:, :slot_count]
        global_features = global_features[:, None].expand(-1, site_count, -1)
        site_embeddings = self.surroundings(torch.cat([sites.view(batch_size, site_count, -1), global_features], dim=2))
        embeddings = torch.relu(self.pair(torch.cat([jobs, placements], dim=3)) + site_embeddings[:, None])
        pooled = (embeddings * is_present[:, :slot_count]).sum(dim=(1, 2)) / (site_count * self.window**0.5)
        return embeddings, torch.cat([pooled, site_embeddings.mean(dim=1)], dim=1)


class SlotActor(nn.Module):
    """Maps observations to the logits of all actions."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.encoder = PageEncoder(layout, width)
        self.context = nn.Linear(2 * width, width)
        self.mixer = nn.Linear(width, width, bias=False)
        self.verbs = nn.Linear(width, len(layout.verbs))
        self.plain_actions = nn.Parameter(torch.zeros(width, len(layout.plain_actions)))
        nn.init.zeros_(self.verbs.bias)
        nn.init.normal_(self.verbs.weight, std=0.01)

    def forward(self, observations: Tensor) -> Tensor:
        embeddings, summary = self.encoder(observations)
        context = self.context(summary)
        logits = self.verbs(torch.relu(self.mixer(embeddings) + context[:, None, None])).permute(0, 3, 1, 2)
        logits = nn.functional.pad(logits, (0, 0, 0, self.encoder.window - embeddings.shape[1]))
        return torch.cat([logits.flatten(1), torch.relu(context) @ self.plain_actions], dim=1)

    @use_one_torch_thread()
    @torch.inference_mode()
    def select_greedy_actions(self, observations: Observation, masks: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Return the legal action with the highest logit in each row."""
        if np.count_nonzero(masks) == len(masks):  # every row has one legal action
            return np.asarray(masks.argmax(axis=1))
        device = self.plain_actions.device
        logits = self(torch.as_tensor(observations, dtype=torch.float32, device=device)).cpu().numpy()
        return np.asarray(np.where(masks, logits, -np.inf).argmax(axis=1))


class SlotCritic(nn.Module):
    """Maps observations to value estimates."""

    def __init__(self, layout: Layout, width: int) -> None:
        super().__init__()
        self.encoder = PageEncoder(layout, width)
        self.value = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, 1))

    def forward(self, observations: Tensor) -> Tensor:
        value: Tensor = self.value(self.encoder(observations)[1])
        return value


class NetworkAgent(EnvAgent):
    """Selects the legal action to which `actor` gives the highest probability."""

    def __init__(self, policy: Policy, env: Any, actor: SlotActor) -> None:
        super().__init__(policy, env)
        self.actor = actor

    def select_action(self, env_index: int, observation: Observation) -> int:
        mask = self.simulator.get_episode(env_index).mask
        return int(self.actor.select_greedy_actions(observation[None], mask[None])[0])

    def select_actions(self, observations: Observation) -> NDArray[np.int64]:
        return self.actor.select_greedy_actions(observations, self.simulator.episodes.mask)


def restore_actor(agent_file: AgentFile, layout: Layout) -> SlotActor:
    """Return an actor for `layout` with the weights of `agent_file`."""
    agent_file.validate_features(get_feature_names(layout))
    with torch.random.fork_rng(devices=[]):  # initializing the layers advances the global generator
        actor = SlotActor(layout, len(agent_file.weights.get("context.bias", [0])))
    agent_file.validate_weights({name: tuple(value.shape) for name, value in actor.state_dict().items()})
    actor.load_state_dict({name: torch.tensor(value) for name, value in agent_file.weights.items()})
    return actor

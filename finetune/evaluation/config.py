"""The settings of `ovrl evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.runs.config import operational, require_at_least
from ovrl.tasks.definitions import TaskName
from ovrl.training.settings import DeviceConfig

AgentName = Literal["policy", "oracle", "random", "stop"]


@dataclass(kw_only=True)
class EvaluateConfig(DeviceConfig):
    run: Path | None = None
    """A finetune folder or a policy file. By default the latest."""
    agent: AgentName = "policy"
    """Score the run's policy, or an agent that needs no training."""
    task: TaskName | None = None
    """By default the policy's."""
    episodes: Path | None = None
    """A split, or a folder made by `ovrl episodes`. By default the run's validation split."""
    scenes: Path | None = None
    """The scenes; episodes are generated for them unless --episodes is given."""
    difficulty: Literal["easy", "medium", "hard", "extra"] | None = None
    """Score only this ImageNav band. By default the first three, as in the paper."""
    limit: int | None = None
    """Score only this many episodes, spread evenly over the split."""
    sliding: bool | None = None
    """Whether the agent slides along walls. By default the task's rule: yes for ImageNav, no for ObjectNav."""
    sticky_walls: bool = False
    """Without sliding, let a wall hold the agent for good, as habitat-sim v0.3.4 does and 0.2 did not."""
    sample: bool | None = None
    """Sample actions rather than take the likeliest. By default yes after RL and no after cloning, as in the paper."""
    augment: bool = True
    """Augment the policy's images, as the paper does at test time."""
    baselines: bool = True
    """Also score the random agent and the oracle on the same episodes."""
    skip_unreachable: bool = False
    """Count and leave out episodes with no path to their goal, instead of stopping."""
    videos: int = 4
    """Episodes to film: successes and failures in turn."""
    environments: int = operational(64)
    """Episodes played at once on each device."""

    def __post_init__(self) -> None:
        require_at_least(self, limit=1, videos=0, environments=1, seed=0)
        if self.agent != "policy" and self.task is None:
            raise OvrlError(f"the {self.agent} agent needs a task; add --task imagenav or --task objectnav.")

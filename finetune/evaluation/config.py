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
    task: Literal["imagenav", "objectnav", "objectnav_modular", "detection"] | None = None
    """By default the run's."""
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
    labels: str | None = None
    """objectnav_modular: simulator, or a detector's folder or file, in place of what the agent was trained with."""
    random_directions: bool = False
    """objectnav_modular: explore in random directions, in place of the policy's."""
    data: Path | None = None
    """detection: the ECL run whose labelled frames to score on. By default the one that it was trained from."""
    environments: int = operational(64)
    """Episodes played at once on each device."""

    def __post_init__(self) -> None:
        require_at_least(self, limit=1, videos=0, environments=1, seed=0)
        if self.agent != "policy" and self.task not in ("imagenav", "objectnav"):
            raise OvrlError(f"the {self.agent} agent needs a task; add --task imagenav or --task objectnav.")

    @property
    def rules(self) -> TaskName:
        return "imagenav" if self.task == "imagenav" else "objectnav"

    def check_options(self, task: str) -> None:
        is_detection, is_modular = task == "detection", task == "objectnav_modular"
        misplaced = {"data": not is_detection, "labels": not is_modular, "random_directions": not is_modular}
        misplaced |= dict.fromkeys(
            ("episodes", "scenes", "difficulty", "limit", "sliding", "sticky_walls"), is_detection
        )
        for name, is_misplaced in misplaced.items():
            if is_misplaced and getattr(self, name):
                raise OvrlError(f"--{name} has no meaning for {task}; leave it out, or give another RUN= (--run).")

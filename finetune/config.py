"""The settings of `ovrl finetune`. The defaults are the paper's for ImageNav; configs/recipes holds ObjectNav's."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.models.agent_config import AgentConfig
from ovrl.models.names import check_model
from ovrl.runs.config import require_at_least
from ovrl.tasks.definitions import TaskName
from ovrl.tasks.rewards import RewardConfig
from ovrl.training.settings import BatchConfig, DDPPOConfig, OptimiserConfig, TrainerConfig


@dataclass(kw_only=True)
class CloningConfig:
    """Behaviour cloning."""

    inflection_weight: float = 3.477512060914205
    """The weight of a step whose action differs from the one before."""
    demonstrations: int | None = None
    """Use only this many from each scene."""

    def __post_init__(self) -> None:
        require_at_least(self, inflection_weight=1e-6, demonstrations=1)


@dataclass(kw_only=True)
class StagesConfig:
    """RL after cloning, by PIRLNav's schedule: the critic learns alone, then the actor joins. In updates."""

    final_lr: float = 1.5e-5
    """The rate at which both end."""
    critic_decay: tuple[int, int] = (500, 1000)
    """The critic's rate falls from optimiser.lr between these."""
    actor_warm_up: tuple[int, int] = (750, 1500)
    """The rate of the LSTM and action head rises from 0 between these."""

    def __post_init__(self) -> None:
        for name, (begin, end) in (("critic_decay", self.critic_decay), ("actor_warm_up", self.actor_warm_up)):
            if not 0 <= begin < end:
                raise OvrlError(f"stages.{name} is [{begin}, {end}]; give two rising update counts.")


@dataclass(kw_only=True)
class ValidationConfig:
    """Validation during training. The best checkpoint is kept: by success for ImageNav, by SPL for ObjectNav."""

    every: int | None = 25_000_000
    """Steps between validations; null is a twentieth of the run. With 0 the last weights are kept unvalidated."""
    episodes: int | None = None
    """Use only this many, spread evenly over the split."""

    def __post_init__(self) -> None:
        require_at_least(self, every=0, episodes=1)


@dataclass(kw_only=True)
class FinetuneConfig(TrainerConfig):
    task: TaskName = "objectnav"
    """What the agent must find: the place in a picture, or a kind of object.

    detection and objectnav_modular have options of their own: see `ovrl finetune --task detection --help`.
    """
    method: Literal["bc", "rl"] | None = None
    """bc clones demonstrations (ObjectNav's default). rl is PPO; for ObjectNav it continues the policy in --run."""
    encoder: str | None = None
    """A pretrain folder, a weights file, timm:NAME, hf:OWNER/NAME or scratch. By default the latest pretrained one."""
    model: str | None = None
    """The backbone: the one to build if the encoder is scratch, else the one whose latest encoder to take."""
    run: Path | None = None
    """The cloned policy that ObjectNav's RL starts from. By default the latest."""
    scenes: Path | None = None
    """Your own scenes; episodes are generated for them unless --episodes is given."""
    episodes: Path | None = None
    """The training split (demonstrations, for bc), or a folder made by `ovrl episodes`."""
    val_episodes: Path | None = None
    """The validation split. By default the one that goes with the training split."""
    max_scenes: int | None = None
    """Train in only the first this many scenes."""
    max_distance: float | None = None
    """RL: train only on episodes whose goal is at most this many metres away."""
    max_episode_steps: int | None = None
    """RL: end training episodes after this many steps, in place of the task's limit."""
    steps: int | None = 500_000_000
    """Environment steps in all. null gives the paper's number per scene (RL) or per demonstration (bc)."""
    warm_start: float = 0.0
    """RL: for this share of the steps, first imitate the oracle on the agent's own rollouts. Not in the paper."""
    goal_shift_per_frame: bool = False
    """Shift and encode the goal anew for each frame of an update, as the authors' code does. Twice the work."""
    agent: AgentConfig = field(default_factory=AgentConfig)
    batch: BatchConfig = field(default_factory=BatchConfig)
    optimiser: OptimiserConfig = field(default_factory=OptimiserConfig)
    ppo: DDPPOConfig = field(default_factory=DDPPOConfig)
    reward: RewardConfig = field(default_factory=RewardConfig)
    cloning: CloningConfig = field(default_factory=CloningConfig)
    stages: StagesConfig = field(default_factory=StagesConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)

    def __post_init__(self) -> None:
        self.method = self.method or ("rl" if self.task == "imagenav" else "bc")
        if self.model is not None:
            check_model(self.model)
        require_at_least(self, steps=1, seed=0, warm_start=0, checkpoint_minutes=0)
        require_at_least(self, max_scenes=1, max_distance=0, max_episode_steps=1)
        if self.task == "imagenav" and self.method == "bc":
            raise OvrlError("ImageNav has no demonstrations to clone; use --method rl, with --warm_start to imitate.")
        if self.agent.early_fusion and self.task != "imagenav":
            raise OvrlError("agent.early_fusion needs a goal image; use it with --task imagenav.")
        if self.run and not self.continues_cloning:
            raise OvrlError("--run is the start of ObjectNav's RL; add --task objectnav --method rl, or leave it out.")
        if self.encoder and self.continues_cloning:
            raise OvrlError("ObjectNav's RL keeps the cloned policy's encoder; give --run (RUN=), not --encoder.")

    @property
    def continues_cloning(self) -> bool:
        return self.task == "objectnav" and self.method == "rl"

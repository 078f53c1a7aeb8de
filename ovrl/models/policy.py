"""The OVRL-v2 agent for both tasks: encoder, compression layer, LSTM, and linear heads.

Shapes: T steps, B environments, G goals, N images, C channels, S pixels, L grid cells, D features, A actions.
"""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.errors import OvrlError
from ovrl.models.agent_config import AgentConfig
from ovrl.models.backbones import Backbone, build_backbone
from ovrl.models.names import BackboneSpec
from ovrl.models.recurrent import EpisodeLSTM
from ovrl.models.views import Augmentation, RunningNormaliser
from ovrl.sim.backend import Camera
from ovrl.tasks.definitions import TASKS, Task, TaskName
from ovrl.training.devices import autocast

EMBEDDING = 32


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    task: TaskName
    agent: AgentConfig
    backbone: BackboneSpec
    categories: list[str] = field(default_factory=list)
    """ObjectNav's goal names, in the order of their ids."""
    critic: bool = True

    @property
    def rules(self) -> Task:
        return TASKS[self.task]

    def category_id(self, name: str) -> int:
        if name not in self.categories:
            raise OvrlError(f"this policy was not trained to find {name!r}; choose from {', '.join(self.categories)}.")
        return self.categories.index(name)

    @property
    def camera(self) -> Camera:
        standard, height = self.rules.camera, self.agent.camera_height
        width = 2 * round((height * standard.width / standard.height - height) / 2) + height  # centred on the crop
        return Camera(width, height, standard.hfov)


class Prediction(NamedTuple):
    logits_TBA: Tensor
    values_TB: Tensor
    """Zero for a policy without a critic."""
    state: Tensor


class VisualEncoder(nn.Module):
    """Normalised images to one vector each."""

    def __init__(self, agent: AgentConfig, spec: BackboneSpec) -> None:
        super().__init__()
        self.readout = agent.readout
        self.backbone = build_backbone(spec)
        features = self.backbone.width
        if agent.readout == "compression":
            cells = self.backbone.grid_size**2
            channels = max(round(agent.compression_size / cells), 1)
            convolution = nn.Conv2d(features, channels, 3, padding=1, bias=False)
            self.compression = nn.Sequential(convolution, nn.GroupNorm(1, channels), nn.ReLU(), nn.Flatten())
            features = channels * cells
        self.projection = nn.Linear(features, agent.visual_size)

    def forward(self, images_NCSS: Tensor) -> Tensor:
        grid_NLD, cls_ND = self.backbone(images_NCSS)
        if self.readout == "compression":
            features_ND = self.compression(grid_NLD.unflatten(1, (self.backbone.grid_size, -1)).permute(0, 3, 1, 2))
        elif self.readout == "average":
            features_ND = grid_NLD.mean(1)
        elif cls_ND is None:
            raise OvrlError("this encoder has no CLS token; use --agent.readout compression or average.")
        else:
            features_ND = cls_ND
        return self.projection(features_ND).relu()


class Policy(nn.Module):
    def __init__(self, spec: PolicySpec) -> None:
        super().__init__()
        agent, self.spec = spec.agent, spec
        self.augmentation = Augmentation(agent.jitter, agent.shift)
        self.encoder_dtype = torch.float32
        """The encoders alone may run in lower precision: the LSTM's state must last hundreds of steps."""

        self.normaliser = RunningNormaliser()
        self.visual = VisualEncoder(agent, spec.backbone)
        inputs = agent.visual_size + EMBEDDING
        if spec.task == "objectnav":
            self.category = nn.Embedding(len(spec.categories), EMBEDDING)
            self.gps, self.compass = nn.Linear(2, EMBEDDING), nn.Linear(2, EMBEDDING)
            inputs += 3 * EMBEDDING
        elif not agent.early_fusion:
            self.goal_visual = VisualEncoder(agent, spec.backbone)
            inputs += agent.visual_size
        self.previous_action = nn.Embedding(spec.rules.actions + 1, EMBEDDING)
        self.memory = EpisodeLSTM(inputs, agent.hidden_size, agent.layers)
        self.actor = nn.Linear(agent.hidden_size, spec.rules.actions)
        self.critic = nn.Linear(agent.hidden_size, 1) if spec.critic else None

    @property
    def backbones(self) -> list[Backbone]:
        return [module.backbone for module in self.children() if isinstance(module, VisualEncoder)]

    def initialise(self) -> Self:
        """The paper's starting weights for the LSTM and heads. Slow for a wide LSTM, so loading leaves it out."""
        gains = [(self.memory, 1.0), (self.actor, 0.01)] + ([(self.critic, 1.0)] if self.critic else [])
        for module, gain in gains:
            for name, parameter in module.named_parameters():
                nn.init.orthogonal_(parameter, gain) if "weight" in name else nn.init.zeros_(parameter)
        return self

    def encode_goals(self, goals: Tensor) -> Tensor:
        """Category ids [G] or augmented images [G, C, S, S], to what `forward` takes. A goal needs this only once."""
        if self.spec.task == "objectnav":
            return self.category(goals)
        images_GCSS = self._normalise(goals, blank=self.spec.agent.blank != "nothing")
        return images_GCSS if self.spec.agent.early_fusion else self._encode(self.goal_visual, images_GCSS)

    def forward(
        self, images_NCSS: Tensor, goals_N: Tensor, poses_TB3: Tensor, previous_TB: Tensor, state: Tensor
    ) -> Prediction:
        """Images are augmented floats in [0, 1] and goals are encoded; both have N = T * B rows.

        Poses are GPS and compass, which ImageNav ignores. `previous_TB` is the last action plus one, or 0 at an
        episode's first step.
        """
        images_NCSS = self._normalise(images_NCSS, blank=self.spec.agent.blank == "frames")
        if self.spec.agent.early_fusion:
            parts = [self._encode(self.visual, torch.cat([images_NCSS, goals_N], 1))]
        elif self.spec.task == "imagenav":
            parts = [self._encode(self.visual, images_NCSS), goals_N]
        else:
            gps_N2, compass_N1 = poses_TB3.flatten(0, 1).split(2, -1)
            heading_N2 = torch.cat([compass_N1.cos(), compass_N1.sin()], -1)
            parts = [self._encode(self.visual, images_NCSS), self.gps(gps_N2), self.compass(heading_N2), goals_N]
        inputs_TBD = torch.cat([*parts, self.previous_action(previous_TB.flatten())], -1).unflatten(
            0, previous_TB.shape
        )
        outputs_TBD, state = self.memory(inputs_TBD, state, previous_TB == 0)
        values_TB = (
            outputs_TBD.new_zeros(previous_TB.shape) if self.critic is None else self.critic(outputs_TBD)[..., 0]
        )
        return Prediction(self.actor(outputs_TBD), values_TB, state)

    def _normalise(self, images_NCSS: Tensor, blank: bool) -> Tensor:
        images_NCSS = self.normaliser(torch.zeros_like(images_NCSS) if blank else images_NCSS)
        return F.avg_pool2d(images_NCSS, 2) if self.spec.agent.average_pool else images_NCSS

    def _encode(self, encoder: nn.Module, images_NCSS: Tensor) -> Tensor:
        distinct_NCSS = images_NCSS[:1] if self.spec.agent.blank == "frames" else images_NCSS
        with autocast(images_NCSS.device, self.encoder_dtype):
            return encoder(distinct_NCSS).float().expand(len(images_NCSS), -1).contiguous()

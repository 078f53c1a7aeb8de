"""The two policies of the modular agent, and their file.

Shapes: T decisions, B environments, N = T x B, L map layers, M map pixels, K points, C channels,
H x W pixels, D features.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ovrl.mapping.grid import FULL
from ovrl.models.backbones import build_backbone
from ovrl.models.description import Preprocessing
from ovrl.models.ecl_encoders import FrameEncoder, PointEncoder
from ovrl.models.names import BackboneSpec
from ovrl.models.policy_file import POLICY_FILE, Provenance
from ovrl.models.stored import ModelFormat
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.training.devices import autocast

from .config import ModularAgentConfig

MODULAR = ModelFormat("modular agent", POLICY_FILE, "`make finetune TASK=objectnav_modular`")
THRESHOLDS = tuple(percent / 100 for percent in range(50, 101, 5))
HEADING_BINS = 72
EMBEDDING_SIZE = 8
MAP_WIDTHS = (1, 2, 4, 2, 1)


@dataclass(frozen=True, kw_only=True)
class ModularSpec:
    agent: ModularAgentConfig
    backbone: BackboneSpec
    categories: list[str]
    uses_detector: bool
    """If so, its file lies beside the policy's."""


class Situation(NamedTuple):
    """What the policies are shown. Each tensor starts with [T, B]."""

    maps: Tensor
    """uint8 [L, M, M]"""
    clouds: Tensor
    """[K, C]"""
    frames: Tensor
    """uint8 [H, W, 3]"""
    counts: Tensor
    """[3]: the heading's bin, the category, and the decisions so far."""


class Choice(NamedTuple):
    logits_TBA: Tensor
    values_TB: Tensor
    state_BD: Tensor


class _Chooser(nn.Module):
    def __init__(self, spec: ModularSpec, frame_size: int, actions: int, sees_map: bool) -> None:
        super().__init__()
        agent, hidden = spec.agent, spec.agent.hidden_size
        self.points = PointEncoder(spec.categories, agent.cloud_size)
        sizes = [frame_size, agent.cloud_size]
        self.map = _map_network(len(spec.categories) + 8, agent.map_channels) if sees_map else None
        sizes += [agent.map_channels * (agent.map_pixels // 16) ** 2] * sees_map
        self.senses = nn.ModuleList(nn.Linear(size, 2 * hidden) for size in sizes)
        counts = HEADING_BINS, len(spec.categories), OBJECTNAV.max_steps // agent.decision_steps + 1
        self.embeddings = nn.ModuleList(nn.Embedding(count, EMBEDDING_SIZE) for count in counts)
        self.before = nn.Linear(2 * hidden * len(sizes) + EMBEDDING_SIZE * len(counts), hidden)
        self.memory, self.after = nn.GRUCell(hidden, hidden), nn.Linear(hidden, hidden)
        self.actor, self.critic = nn.Linear(hidden, actions), nn.Linear(hidden, 1)
        nn.init.orthogonal_(self.actor.weight, 0.01)
        nn.init.zeros_(self.actor.bias)

    def forward(self, situation: Situation, frames_ND: Tensor, state_BD: Tensor) -> Choice:
        seen = [frames_ND, self.points(situation.clouds.flatten(0, 1))]
        if self.map is not None:
            with autocast(frames_ND.device, self.points.precision):
                seen.append(self.map(situation.maps.flatten(0, 1) / FULL).float())
        parts = [sense(each).relu() for sense, each in zip(self.senses, seen, strict=True)]
        parts += [
            embed(each.flatten()) for embed, each in zip(self.embeddings, situation.counts.unbind(2), strict=True)
        ]
        inputs_TBD, states = self.before(torch.cat(parts, 1)).relu().unflatten(0, situation.counts.shape[:2]), []
        for inputs_BD, decisions_B in zip(inputs_TBD, situation.counts[..., 2], strict=True):
            state_BD = self.memory(inputs_BD, state_BD * (decisions_B > 0)[:, None])
            states.append(state_BD)
        hidden_TBD = self.after(torch.stack(states)).relu()
        return Choice(self.actor(hidden_TBD), self.critic(hidden_TBD)[..., 0], state_BD)


def _map_network(layers: int, channels: int) -> nn.Sequential:
    modules: list[nn.Module] = []
    for width in MAP_WIDTHS:
        modules += [nn.Conv2d(layers, layers := width * channels, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*modules[:-1], nn.Flatten())


class ModularPolicy(nn.Module):
    """Exploration picks a direction, and identification one of THRESHOLDS. They share the visual encoder."""

    def __init__(self, spec: ModularSpec, encoder: FrameEncoder | None = None) -> None:
        super().__init__()
        self.spec, self.encoder = spec, encoder or FrameEncoder(build_backbone(spec.backbone), Preprocessing())
        self.exploration = _Chooser(spec, self.encoder.width, spec.agent.directions, sees_map=True)
        self.identification = _Chooser(spec, self.encoder.width, len(THRESHOLDS), sees_map=False)

    def forward(self, situation: Situation, states_2BD: Tensor) -> tuple[Choice, Choice]:
        frames_ND = self.encoder(situation.frames.flatten(0, 1))
        return (
            self.exploration(situation, frames_ND, states_2BD[0]),
            self.identification(situation, frames_ND, states_2BD[1]),
        )


def save_modular(path: Path, policy: ModularPolicy, provenance: Provenance) -> None:
    MODULAR.save(path, policy, {"spec": asdict(policy.spec), "provenance": asdict(provenance)})


def load_modular(source: Path) -> tuple[ModularPolicy, Provenance]:
    def build(stored: dict[str, Any]) -> ModularPolicy:
        spec = stored["spec"]
        parts = {"agent": ModularAgentConfig(**spec["agent"]), "backbone": BackboneSpec(**spec["backbone"])}
        return ModularPolicy(ModularSpec(**spec | parts))

    policy, stored = MODULAR.load(source, build)
    return policy, Provenance(**stored["provenance"])

"""The rewards for exploring: ECL's own, CRL and RND. Each has networks of its own, which take one step a rollout.

Shapes: T steps, B environments, E all of this device's, N = T x B frames, H x W pixels, C channels, D features,
R terms of a reward.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.models.backbones import build_backbone
from ovrl.models.description import Preprocessing
from ovrl.models.ecl_encoders import FrameEncoder, mlp
from ovrl.models.names import BackboneSpec
from ovrl.training.learner import Learner, Part, adam
from ovrl.training.processes import World

from ..draws import Draws
from ..views import View, crop_views, recolour
from .config import EclConfig
from .explorer import Walk
from .representation import TEMPERATURE, Standardise
from .walkers import MOVES

Judgement = tuple[Tensor, Tensor]
"""The networks' loss, and the terms of the reward as [T, B, terms]."""
STATISTICS_MOMENTUM = 0.9


def _network(spec: BackboneSpec, *widths: int) -> nn.Sequential:
    encoder = FrameEncoder(build_backbone(spec), Preprocessing())
    return nn.Sequential(encoder, Standardise(), mlp(encoder.width, *widths))


def cosines_with_the_rest(codes_TBD: Tensor) -> Tensor:
    """[T, B, T - 1]: between each step's code and the others of its environment."""
    units_TBD, steps = F.normalize(codes_TBD, dim=2), torch.arange(len(codes_TBD), device=codes_TBD.device)
    others_T1R = (steps[:, None, None] + steps[1:]) % len(steps)
    return torch.einsum("tbd,sbd->tbs", units_TBD, units_TBD).take_along_dim(others_T1R, 2)


class ActionAware(nn.Module):
    """E2-CL pays for views and for actions that are unlike the rest of the rollout. Its codes learn to differ."""

    TERMS = ("view", "action")

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.views, self.actions = _network(spec, 128, 128, 128), nn.Sequential(Standardise(), mlp(len(MOVES), 8, 16))

    def forward(self, frames_TBHWC: Tensor, actions_TB: Tensor, draws: Draws) -> Judgement:
        views_TBD = self.views(frames_TBHWC.flatten(0, 1)).unflatten(0, actions_TB.shape)
        actions_TBD = self.actions(torch.eye(len(MOVES), device=actions_TB.device))[actions_TB]
        cosines = cosines_with_the_rest(views_TBD), cosines_with_the_rest(actions_TBD)
        likeness_TB2 = torch.stack([each.mean(2) for each in cosines], 2)
        # Without the squares the views' codes collapse onto one line, and the reward is mostly noise.
        return likeness_TB2.mean((0, 1)).sum() + cosines[0].square().mean(), -likeness_TB2


class Contrastive(nn.Module):
    """CRL pays for frames whose two augmented views it still fails to match."""

    TERMS = ("view",)

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.views = _network(spec, 512, 128)
        self._view = View(spec.image_size, (0.3, 1.0), jitter=0.8, jitter_ranges=(0.4, 0.4, 0.4, 0.1), grey=0.2)

    def forward(self, frames_TBHWC: Tensor, actions_TB: Tensor, draws: Draws) -> Judgement:
        images, views = list(frames_TBHWC.flatten(0, 1).permute(0, 3, 1, 2)), dict.fromkeys("ab", self._view)
        crops = crop_views(images, views, draws, together=True)
        both_NCHW = torch.cat([recolour(crops[name], name, view, draws) for name, view in views.items()])
        first_ND, second_ND = F.normalize(self.views(both_NCHW.permute(0, 2, 3, 1))).chunk(2)
        cosines_NN = first_ND @ second_ND.T
        loss = F.cross_entropy(cosines_NN / TEMPERATURE, torch.arange(len(images), device=cosines_NN.device))
        return loss, 1 - cosines_NN.diagonal().reshape(*actions_TB.shape, 1)


class Distillation(nn.Module):
    """RND pays for frames on which a predictor still misses the output of a frozen random network."""

    TERMS = ("view",)

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        self.predictor, self.target = _network(spec, 512, 512, 512), _network(spec, 512).requires_grad_(False)

    def forward(self, frames_TBHWC: Tensor, actions_TB: Tensor, draws: Draws) -> Judgement:
        frames_NHWC = frames_TBHWC.flatten(0, 1)
        errors_N = (self.predictor(frames_NHWC) - self.target(frames_NHWC)).square().mean(1)
        return errors_N.mean(), errors_N.reshape(*actions_TB.shape, 1)


NETWORKS: dict[str, Callable[[BackboneSpec], ActionAware | Contrastive | Distillation]] = {
    "e2cl": ActionAware,
    "crl": Contrastive,
    "rnd": Distillation,
}


class Curiosity(nn.Module):
    """Each term is standardised by its own recent mean and deviation, so that none fades as its networks learn."""

    moments_2R: Tensor

    def __init__(self, spec: BackboneSpec, config: EclConfig) -> None:
        super().__init__()
        self.networks, self._config = NETWORKS[config.explorer](spec), config
        self.register_buffer("moments_2R", torch.zeros(2, len(self.networks.TERMS), dtype=torch.float64))

    def learner(self, world: World) -> Learner:
        learning = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return Learner(self.networks, adam({"all": (self._config.curiosity.lr, learning)}), world)

    def reward(self, walk: Walk, learner: Learner, world: World, update: int) -> tuple[Tensor, dict[str, float]]:
        """Learn from the walk, then give its rewards [T, E] and figures for the log."""
        batch, own = self._config.batch, world.share(self._config.batch.environments)
        draws = Draws(self._config.seed, update, range(own.start * batch.rollout, own.stop * batch.rollout))
        inputs = walk.frames_FEHWC[:-1], walk.actions_TE, draws
        learner.step([Part(len(own) / batch.environments, lambda networks: {"loss": networks(*inputs)[0]})], 1)
        with torch.no_grad():
            terms_TER = self.networks(*inputs)[1].double()

        sums_2R = world.sum(torch.stack([terms_TER.sum((0, 1)), terms_TER.square().sum((0, 1))]))
        now_2R = sums_2R / (terms_TER.shape[0] * batch.environments)
        self.moments_2R.lerp_(now_2R, 1 - STATISTICS_MOMENTUM if update else 1)
        standard_TER = (terms_TER - self.moments_2R[0]) / _deviation(self.moments_2R)
        weights_R = standard_TER.new_tensor([1, self._config.curiosity.alpha][: len(self.networks.TERMS)])
        figures = {"curiosity_loss": learner.take_figures()["loss"]}
        for name, mean, spread in zip(
            self.networks.TERMS, now_2R[0].tolist(), _deviation(now_2R).tolist(), strict=True
        ):
            figures |= {f"{name}_reward": mean, f"{name}_reward_spread": spread}
        return (standard_TER * weights_R).sum(2).float(), figures


def _deviation(moments_2R: Tensor) -> Tensor:
    return (moments_2R[1] - moments_2R[0].square()).clamp_min(1e-16).sqrt()

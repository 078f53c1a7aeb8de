"""DINO (Caron et al., 2021): every crop of an image should give the distribution that a teacher gives to a global one.

B images, V views (the two global ones first), D features, K prototypes.
"""

import copy
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ovrl.models.backbones import Backbone
from ovrl.models.description import Preprocessing
from ovrl.training.processes import World

from .config import DinoConfig, PretrainConfig, Schedule
from .loader import Batch, Inputs
from .method import Method, cosine, follow
from .views import View

BOTTLENECK = 256
STUDENT_TEMPERATURE = 0.1
CENTRE_MOMENTUM = 0.9
RECIPE_SIZE, RECIPE_LOCAL_SIZE = 224, 96
LOCAL_AREA = (0.05, 0.14)


def multi_crop(config: PretrainConfig) -> dict[str, View]:
    scale = config.image_size / RECIPE_SIZE

    def view(size: int, area: tuple[float, float], blur: float, solarise: float = 0.0) -> View:
        return View(size, area, 0.8, (0.4, 0.4, 0.2, 0.1), 0.2, blur, (0.1 * scale, 2 * scale), solarise)

    local, wide = view(round(RECIPE_LOCAL_SIZE * scale), LOCAL_AREA, blur=0.5), (config.smallest_crop, 1.0)
    return {
        "image": view(config.image_size, wide, blur=1.0),
        "second": view(config.image_size, wide, blur=0.1, solarise=0.2),
        **{f"local {number}": local for number in range(config.dino.local_crops)},
    }


class Projector(nn.Module):
    """A backbone under DINO's head, which gives the cosine between an image and each prototype."""

    def __init__(self, backbone: Backbone, config: DinoConfig) -> None:
        super().__init__()
        self.backbone, hidden = backbone, config.head_width
        layers = nn.Linear(backbone.width, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, BOTTLENECK)
        norm = partial(nn.BatchNorm1d, hidden, track_running_stats=False) if config.batch_norm else nn.Identity
        self.mlp = nn.Sequential(layers[0], norm(), nn.GELU(), layers[1], norm(), nn.GELU(), layers[2])
        self.prototypes = nn.Linear(BOTTLENECK, config.outputs, bias=False)
        for layer in layers:
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def score(self, features_BD: Tensor) -> Tensor:
        return F.linear(F.normalize(self.mlp(features_BD).float()), F.normalize(self.prototypes.weight))


class Dino(Method):
    compiled_parts = ("pool", "loss")
    centre_K: Tensor
    score_sum_K: Tensor

    def __init__(
        self, backbone: Backbone, config: PretrainConfig, schedule: Schedule, world: World, preprocessing: Preprocessing
    ) -> None:
        super().__init__(config, schedule, world, preprocessing)
        self.student = Projector(backbone, config.dino)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.inputs = Inputs(multi_crop(config))
        self.register_buffer("centre_K", torch.zeros(config.dino.outputs))
        self.register_buffer("score_sum_K", torch.zeros(config.dino.outputs), persistent=False)

    @property
    def encoder(self) -> Backbone:
        return self.teacher.backbone

    def forward(self, batch: Batch) -> Tensor:
        views = [batch[name] for name in self.inputs.views]
        by_size = [torch.cat(group) for group in (views[:2], views[2:]) if group]
        with torch.no_grad():
            teacher_2BK = self.teacher.score(self.pool(self.teacher.backbone, by_size[0])).float().unflatten(0, (2, -1))
            if self.training:
                self.score_sum_K += teacher_2BK.sum((0, 1))
        features = torch.cat([self.pool(self.student.backbone, images) for images in by_size])
        return self.loss(self.student.score(features).unflatten(0, (len(views), -1)), teacher_2BK)

    def pool(self, backbone: Backbone, images_BCHW: Tensor) -> Tensor:
        return backbone(self.normalise(images_BCHW).contiguous()).grid_BLD.mean(1)

    def loss(self, student_VBK: Tensor, teacher_2BK: Tensor) -> Tensor:
        """The mean cross-entropy over pairs of different views. The student's logs can be summed first."""
        logs_VBK = (student_VBK.float() / STUDENT_TEMPERATURE).log_softmax(2)
        return -(self._sharpen(teacher_2BK) * (logs_VBK.sum(0) - logs_VBK[:2])).sum() / (2 * (len(student_VBK) - 1))

    def _sharpen(self, scores: Tensor) -> Tensor:
        return ((scores - self.centre_K) / self.config.dino.teacher_temperature).softmax(-1)

    def gauges(self, grid_BLD: Tensor) -> dict[str, float]:
        """What the teacher's output tells of its image, in nats: 0 if all are uniform, or all pick one prototype."""
        targets_BK, entropy = self._sharpen(self.teacher.score(grid_BLD.mean(1)).float()), torch.special.entr
        return {"teacher_information": (entropy(targets_BK.mean(0)).sum() - entropy(targets_BK).sum(1).mean()).item()}

    def adjust_gradients(self) -> None:
        if self.steps_done < self.schedule.steps_per_epoch:
            self.student.prototypes.weight.grad = None
        if self.config.gradient_clip is not None:
            gradients = [weight.grad for weight in self.student.parameters() if weight.grad is not None]
            scales = (self.config.gradient_clip / (torch.stack(torch._foreach_norm(gradients)) + 1e-6)).clamp_max(1)
            torch._foreach_mul_(gradients, list(scales))

    def start_from(self, weights: dict[str, Tensor]) -> None:
        super().start_from(weights)
        self.student.load_state_dict(self.teacher.state_dict())

    def after_step(self) -> None:
        mean_K = self.world.sum(self.score_sum_K) / (2 * self.schedule.batch_size)
        self.centre_K.lerp_(mean_K, 1 - CENTRE_MOMENTUM)
        self.score_sum_K.zero_()
        momentum = cosine(self.config.dino.teacher_momentum, 1.0, self.steps_done / self.schedule.steps)
        follow(self.teacher, self.student, momentum)

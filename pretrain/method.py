"""What MAE, data2vec and DINO share: one optimiser step over a batch that is taken in micro-batches."""

import math
from contextlib import nullcontext
from typing import Any, ClassVar

import lightning
import torch
from PIL import Image
from torch import Tensor, nn

from ovrl.models.backbones import Backbone
from ovrl.models.description import Preprocessing
from ovrl.models.weights import load_weights
from ovrl.runs.metrics import PhaseTimer
from ovrl.training.devices import autocast, choose_precision, synchronise
from ovrl.training.processes import World

from .config import PretrainConfig, Schedule
from .loader import Batch, Inputs, size, split


class Method(lightning.LightningModule):
    """A subclass's `forward` gives the loss of a batch, summed over the things that `count` counts."""

    compiled_parts: ClassVar[tuple[str, ...]]
    """The attributes that torch.compile wraps. Blocks are compiled once for each shape, which starts quickly."""
    undecayed: ClassVar[tuple[str, ...]] = ()
    inputs: Inputs
    level_mean_3: Tensor
    level_std_3: Tensor

    def __init__(self, config: PretrainConfig, schedule: Schedule, world: World, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.config, self.schedule, self.world = config, schedule, world
        self.precision = choose_precision(world.device, config.precision)
        self.micro_batch = config.micro_batch or schedule.batch_size
        self.steps_done = 0
        self.timer = PhaseTimer()
        self.register_buffer("level_mean_3", 255 * torch.tensor(preprocessing.mean), persistent=False)
        self.register_buffer("level_std_3", 255 * torch.tensor(preprocessing.std), persistent=False)

    @property
    def encoder(self) -> Backbone:
        """The backbone that is kept."""
        raise NotImplementedError

    def start_from(self, weights: dict[str, Tensor]) -> None:
        """Take an existing encoder's weights. Decoders and heads start afresh."""
        load_weights(self.encoder, weights, self.config.init)

    def count(self, batch: Batch) -> Tensor:
        return torch.full((), size(batch), device=self.device)

    def adjust_gradients(self) -> None:
        if self.config.gradient_clip is not None:
            nn.utils.clip_grad_norm_(self.parameters(), self.config.gradient_clip)

    def after_step(self) -> None:
        """Where a teacher follows its student."""

    def gauges(self, grid_BLD: Tensor) -> dict[str, float]:
        """The method's own signs of collapse, from the encoder's features of some images."""
        return {}

    def picture(self, batch: Batch) -> Image.Image | None:
        """What the method makes of a few images, if it can be drawn."""
        return None

    def normalise(self, levels: Tensor) -> Tensor:
        """uint8 images [B, C, H, W], or patches [B, L, P] with the channels innermost, as the backbone takes them."""
        if levels.ndim == 4:
            return (levels - self.level_mean_3[:, None, None]) / self.level_std_3[:, None, None]
        pixels = levels.shape[2] // 3
        return (levels - self.level_mean_3.repeat(pixels)).div_(self.level_std_3.repeat(pixels))

    def compile_parts(self) -> None:
        for name in self.compiled_parts:
            setattr(self, name, torch.compile(getattr(self, name), dynamic=False))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        trained = {name: weight for name, weight in self.named_parameters() if weight.requires_grad}
        exempt = {name for name, weight in trained.items() if weight.ndim < 2 or name.endswith(self.undecayed)}
        groups: list[dict[str, Any]] = [
            {"params": [trained[name] for name in trained if name not in exempt]},
            {"params": [trained[name] for name in trained if name in exempt], "weight_decay": 0.0},
        ]
        decay = self.config.weight_decay
        if self.config.optimiser == "sgd":
            return torch.optim.SGD(groups, momentum=0.9, weight_decay=decay)  # fused, it cannot start a tensor late
        return torch.optim.AdamW(groups, betas=(0.9, self.config.adam_beta2), weight_decay=decay, fused=True)

    def learning_rate(self, step: int) -> float:
        peak, warmup = self.schedule.learning_rate, self.config.warmup * self.schedule.steps
        if step < warmup:
            return peak * step / warmup
        return cosine(peak, self.config.final_learning_rate, (step - warmup) / (self.schedule.steps - warmup))

    def training_step(self, batch: Batch, index: int) -> Tensor:
        """Returns this process's part of the global batch's loss."""
        optimiser: Any = self.optimizers()
        # Attention dropout alone draws from torch's generator.
        torch.manual_seed(hash((self.config.seed, self.steps_done, self.world.rank)))
        with self.timer("model"):
            total, loss = self.world.sum(self.count(batch)), torch.zeros((), device=self.device)
            parts = split(batch, self.micro_batch)
            for part in parts:
                is_alone_or_last = self.world.size == 1 or part is parts[-1]
                with nullcontext() if is_alone_or_last else self.trainer.model.no_sync():  # type: ignore[union-attr, operator]
                    with autocast(self.device, self.precision):
                        part_loss = self(part) / total
                    self.manual_backward(part_loss * self.world.size)  # DDP averages over the processes
                loss += part_loss.detach()
            synchronise(self.device)
        with self.timer("optimiser"):
            for group in optimiser.param_groups:
                group["lr"] = self.learning_rate(self.steps_done)
            self.adjust_gradients()
            optimiser.step()
            optimiser.zero_grad()
            self.after_step()
            synchronise(self.device)
        self.steps_done += 1
        return loss


def cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@torch.no_grad()
def follow(teacher: nn.Module, student: nn.Module, momentum: float) -> None:
    torch._foreach_lerp_(list(teacher.parameters()), list(student.parameters()), 1 - momentum)

"""The settings of `ovrl pretrain`. The defaults are MAE's; configs/recipes/ has the other methods' departures."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ovrl.errors import OvrlError
from ovrl.models.names import BEITS, RESNETS, VITS, BackboneSpec
from ovrl.runs.config import operational, require_at_least
from ovrl.training.settings import TrainerConfig

SMALLEST_SCALED_BATCH = 64
SCALED_STEPS_PER_EPOCH = 256


@dataclass(kw_only=True)
class MaeConfig:
    """Masked autoencoding."""

    mask_ratio: float = 0.75
    """The share of the patches that is hidden."""
    normalise_targets: bool = True
    """Predict each patch standardised by its own mean and variance."""
    large_decoder: bool = False
    """Give vit_small the 512-wide decoder of vit_base."""


@dataclass(kw_only=True)
class Data2vecConfig:
    """Predicting a teacher's features at masked patches."""

    mask_ratio: float = 120 / 196
    """The share of the patches that block masking aims at."""
    top_blocks: int = 6
    """The teacher's last blocks, whose outputs are averaged into the target."""
    teacher_momentum: float = 0.9998
    """The share of its own weights that the teacher keeps at each step."""
    layer_scale: float = 1e-4
    """Where each residual branch's gain starts. A short run has no time to grow it."""
    drop_path: float = 0.25
    """Stochastic depth at the student's last block."""
    attention_dropout: float = 0.05
    """In the student."""


@dataclass(kw_only=True)
class DinoConfig:
    """Self-distillation across crops."""

    local_crops: int = 8
    """Beside the two global ones. Each has 96/224 of their side."""
    head_width: int = 2048
    """Of the head's hidden layers."""
    batch_norm: bool = False
    """In the head. Short runs collapse without it; with it, the result depends on the micro-batch."""
    outputs: int = 65536
    """The head's prototypes."""
    teacher_momentum: float = 0.996
    """At the start; it rises to 1 on a cosine."""
    teacher_temperature: float = 0.04
    """The student's is 0.1."""


@dataclass(kw_only=True)
class PretrainConfig(TrainerConfig):
    data: Path | None = None
    """Shards, or a folder of images. By default the latest output of `ovrl collect`."""
    method: Literal["mae", "data2vec", "dino", "ecl"] = "mae"
    """The objective. ecl has options of its own: see `ovrl pretrain --method ecl --help`."""
    model: str | None = None
    """vit_tiny, vit_small, vit_base or vit_large; for dino resnet_tiny, resnet50_half or resnet50."""
    init: str | None = None
    """An encoder to start from: anything that `ovrl.load_encoder` takes."""
    image_size: int = 224
    """The side of a training crop, in pixels."""
    smallest_crop: float = 0.2
    """The least share of a frame's area that a crop (for dino, a global crop) covers."""
    epochs: int | None = None
    """Passes over the data. By default the recipe's."""
    steps: int | None = None
    """Optimiser steps, instead of epochs."""
    batch_size: int | None = None
    """Images in a step, over all devices. By default recipe_batch_size, scaled to the data in the custom preset."""
    recipe_batch_size: int = 4096
    """The batch size when there is enough data."""
    optimiser: Literal["adamw", "sgd"] = "adamw"
    """Both have a momentum of 0.9."""
    learning_rate: float | None = None
    """At its peak. By default base_learning_rate x batch_size / 256."""
    base_learning_rate: float = 1.5e-4
    """For a batch of 256."""
    final_learning_rate: float = 0.0
    """Where the cosine ends."""
    warmup: float = 0.05
    """The share of the steps over which the learning rate rises from 0."""
    adam_beta2: float = 0.95
    """AdamW's decay of squared gradients."""
    weight_decay: float = 0.05
    """Biases and norms have none."""
    gradient_clip: float | None = None
    """The largest gradient norm: over the whole model, or for dino of each tensor."""
    mae: MaeConfig = field(default_factory=MaeConfig)
    data2vec: Data2vecConfig = field(default_factory=Data2vecConfig)
    dino: DinoConfig = field(default_factory=DinoConfig)
    held_out_frames: int = operational(1024)
    """How many the held-out loss and the collapse gauges are taken over."""
    micro_batch: int | None = operational(None)
    """The most images in one forward pass. By default what fits in memory."""
    workers: int | None = operational(None)
    """Reading processes for each device. By default none on a CPU, and up to 12 for a GPU."""


def backbone_spec(config: PretrainConfig) -> BackboneSpec:
    """data2vec trains the BEiT of the named ViT's size."""
    model = str(config.model)
    choices = RESNETS if config.method == "dino" else VITS
    if config.method == "data2vec":
        model = model.replace("beit_", "vit_")
    if model not in choices:
        raise OvrlError(f"{config.method} has no model {config.model!r}; give MODEL= (--model) {', '.join(choices)}.")
    return BackboneSpec(model.replace("vit_", "beit_") if config.method == "data2vec" else model, config.image_size)


def check(config: PretrainConfig) -> None:
    require_at_least(config, seed=0, epochs=1, steps=1, batch_size=1, recipe_batch_size=1, held_out_frames=2)
    require_at_least(config, learning_rate=0, base_learning_rate=0, final_learning_rate=0, weight_decay=0)
    require_at_least(config, gradient_clip=1e-6, devices=1, micro_batch=1, workers=0, checkpoint_minutes=0)
    require_at_least(config.dino, local_crops=0, head_width=1, outputs=2, teacher_temperature=1e-3)
    require_at_least(config.data2vec, layer_scale=1e-8)
    shares = {
        "smallest_crop": config.smallest_crop,
        "warmup": config.warmup,
        "adam_beta2": config.adam_beta2,
        "mae.mask_ratio": config.mae.mask_ratio,
        "data2vec.mask_ratio": config.data2vec.mask_ratio,
        "data2vec.teacher_momentum": config.data2vec.teacher_momentum,
        "data2vec.drop_path": config.data2vec.drop_path,
        "data2vec.attention_dropout": config.data2vec.attention_dropout,
        "dino.teacher_momentum": config.dino.teacher_momentum,
    }
    for name, share in shares.items():
        if not 0 <= share < 1:
            raise OvrlError(f"{name} is {share}, but is a share; give at least 0 and less than 1.")
    if shape := (VITS | BEITS).get(backbone_spec(config).model):
        _check_masking(config, shape.patch, shape.depth)


def _check_masking(config: PretrainConfig, patch: int, depth: int) -> None:
    grid, rest = divmod(config.image_size, patch)
    if rest or grid < 4:
        raise OvrlError(f"image_size is {config.image_size}; give a multiple of {patch} that is at least {4 * patch}.")
    ratio = config.mae.mask_ratio if config.method == "mae" else config.data2vec.mask_ratio
    if not 2 <= ratio * grid**2 <= grid**2 - 1:
        raise OvrlError(f"{config.method}.mask_ratio is {ratio}, of {grid**2} patches; hide two and show one at least.")
    if config.method == "data2vec" and not 1 <= config.data2vec.top_blocks <= depth:
        raise OvrlError(f"data2vec.top_blocks is {config.data2vec.top_blocks}; give 1 to {depth} for {config.model}.")


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps_per_epoch: int
    steps: int
    learning_rate: float

    def applied_to(self, config: PretrainConfig) -> PretrainConfig:
        """The settings as the run folder records them."""
        return replace(
            config, batch_size=self.batch_size, epochs=None, steps=self.steps, learning_rate=self.learning_rate
        )


def plan_schedule(config: PretrainConfig, frames: int) -> Schedule:
    batch = config.batch_size
    if batch is None:
        batch = config.recipe_batch_size
        while config.preset == "custom" and batch > SMALLEST_SCALED_BATCH and frames < batch * SCALED_STEPS_PER_EPOCH:
            batch //= 2
        batch = min(batch, frames)
    if batch > frames:
        raise OvrlError(f"batch_size is {batch}, but {config.data} has {frames} images; lower it.")
    steps = config.steps or (config.epochs or 1) * (frames // batch)
    rate = config.base_learning_rate * batch / 256 if config.learning_rate is None else config.learning_rate
    return Schedule(batch, frames // batch, steps, rate)

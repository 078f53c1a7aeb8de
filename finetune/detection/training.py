"""Training Mask R-CNN on labelled frames. A step's frames depend on the seed and its number alone."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.optim import param_groups_weight_decay
from torch import nn

from ovrl.errors import OvrlError
from ovrl.models.detector import DETECTOR, Detector, DetectorSpec, padded_side, save_detector
from ovrl.models.encoder import ENCODER_FILE
from ovrl.models.names import TIMM_PREFIX
from ovrl.runs.folders import weights_hash
from ovrl.shards.manifest import TRAIN
from ovrl.training.devices import choose_precision, should_compile
from ovrl.training.learner import Figures, Learner, Part
from ovrl.training.loop import Loop, run_once
from ovrl.training.processes import World
from ovrl.training.readers import reading

from ..assembly import starting_backbone
from ..evaluation.results import PICTURE_FILE
from .config import DetectionConfig
from .frames import LabelledFrames, Sample
from .scoring import describe, open_splits, score

DROPS = (2 / 3, 5 / 6)
MOMENTUM = 0.9
GPU_WORKERS = 4


def train(world: World, config: DetectionConfig, name: str) -> None:
    if config.batch_size < world.size:
        raise OvrlError(f"batch_size is {config.batch_size}, for {world.size} devices; give each a frame at least.")
    assert config.data is not None
    frames, splits = LabelledFrames(config.data / TRAIN), open_splits(config.data)
    inputs = {"labelled frames": frames.digest} | weights_hash("starting weights", config.encoder, ENCODER_FILE)

    def work(folder: Path, stack: ExitStack) -> None:
        training = Detection(world, config, frames, folder, stack)
        training.run("finetune detection")
        if world.is_main:
            save_detector(folder / DETECTOR.file, training.detector)
        training.detector.set_precision(torch.float32)  # as `ovrl evaluate` will score it
        results = score(training.detector, splits, world, folder)
        if world.is_main:
            print(describe(results))

    folder = run_once(world, "finetune", config, name, inputs, work)
    if world.is_main:
        print(f"truths and predictions: {folder / PICTURE_FILE}\ndetector: {folder / DETECTOR.file}")


class Detection(Loop):
    def __init__(
        self, world: World, config: DetectionConfig, frames: LabelledFrames, folder: Path, stack: ExitStack
    ) -> None:
        super().__init__(world, config, folder, config.steps)
        self._config = config
        torch.manual_seed(config.seed)
        backbone, description = starting_backbone(str(config.encoder), config.model, padded_side(config.detector))
        spec = DetectorSpec(
            backbone=backbone.spec, shape=config.detector, categories=frames.categories,
            mean=description.preprocessing.mean, std=description.preprocessing.std,
            scenes=sorted({*frames.scenes, *description.scenes}),
        )  # fmt: skip
        self.detector = Detector(spec, backbone).to(world.device).train()
        self.detector.set_precision(choose_precision(world.device, config.precision))
        if should_compile(world.device, config.compile):
            self.detector.compile_pyramid()

        groups = param_groups_weight_decay(self.detector, config.weight_decay)
        optimiser = (
            torch.optim.SGD(groups, config.lr, MOMENTUM, fused=True)
            if config.optimiser == "sgd"
            else torch.optim.AdamW(groups, config.lr, fused=True)
        )
        is_timm = backbone.spec.model.startswith(TIMM_PREFIX)
        self._learner = Learner(self.detector, optimiser, world, has_idle_parameters=is_timm)
        if self.saved:
            self.detector.load_state_dict(self.saved["model"])
            optimiser.load_state_dict(self.saved["optimiser"])

        workers = GPU_WORKERS * (world.device.type == "cuda") if config.workers is None else config.workers
        order = batches(len(frames), config, self.counters.steps, world.share(config.batch_size))
        self._batches = stack.enter_context(reading(frames.samples, order, workers))

    def learn(self) -> tuple[int, dict[str, float]]:
        config, step = self._config, self.counters.steps
        with self.timer("read"):
            samples = next(self._batches)
        factor = min((step + 1) / max(config.warmup * config.steps, 1), 1)
        factor *= 0.1 ** sum(self.share_done >= drop for drop in DROPS)
        self._learner.set_rates(lambda _, base: base * factor)
        torch.manual_seed(hash((config.seed, step, self.world.rank)))  # torchvision draws its regions from this
        with self.timer("learn"):
            chunks = [samples[at : at + config.frames_at_once] for at in range(0, len(samples), config.frames_at_once)]
            self._learner.step(
                [Part(len(each) / config.batch_size, partial(self._judge, each)) for each in chunks], len(chunks)
            )
            return 1, self._learner.take_figures()

    def state(self) -> dict[str, Any]:
        return {"model": self.detector.state_dict(), "optimiser": self._learner.optimiser.state_dict()}

    def _judge(self, samples: Sequence[Sample], detector: nn.Module) -> Figures:
        on_device = partial(torch.as_tensor, device=self.world.device)
        truths = [{key: on_device(value) for key, value in truth.items()} for _, truth in samples]
        losses = detector([on_device(frame) for frame, _ in samples], truths)
        named = {f"{name.removeprefix('loss_')}_loss": value for name, value in losses.items()}
        return {"loss": torch.stack(list(losses.values())).sum()} | named


def batches(count: int, config: DetectionConfig, first_step: int, own: range) -> Iterator[list[int]]:
    """This device's frames for each step. A smaller share is part of any larger one."""
    used = np.random.default_rng(0).permutation(count)[: math.ceil(count * config.share)]
    epoch, order = -1, used
    for step in range(first_step, config.steps):
        batch = []
        for place in own:
            wanted, index = divmod(step * config.batch_size + place, len(used))
            if wanted != epoch:
                epoch, order = wanted, np.random.default_rng([config.seed, wanted]).permutation(used)
            batch.append(int(order[index]))
        yield batch

"""ECL's three trainers, with the time of each phase, beside plain versions on the same simulator.

All plain versions are fp32 (TF32 on a GPU). Pretraining's keeps its 3D map point by point, as the authors' code does.
Detection's is torchvision's stock Mask R-CNN. The modular agent's plans anew at every step, one environment at a time.
"""

import io
import itertools
import tempfile
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from inputs import HOUSES, episodes, workspace
from measure import ovrl, timed, warm
from torchvision.models.detection import maskrcnn_resnet50_fpn_v2

from ovrl.mapping.planner import Planner
from ovrl.mapping.voxels import VOXEL_METRES
from ovrl.training.devices import prepare_device
from ovrl.training.loop import Loop
from ovrl.training.processes import World
from ovrl_finetune.detection import command as detection
from ovrl_finetune.detection.frames import LabelledFrames
from ovrl_finetune.detection.training import Detection
from ovrl_finetune.modular import command as modular
from ovrl_finetune.modular.training import ModularTraining
from ovrl_finetune.splits import open_split
from ovrl_pretrain.ecl import command as ecl
from ovrl_pretrain.ecl.training import Pretraining

WORLD = World(torch.device("cuda:0" if torch.cuda.is_available() else "cpu"))
ON_GPU = WORLD.device.type == "cuda"
ADJACENT = [step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]


class PlainMap:
    def __init__(self, environments: int, classes: int, frames: int, points: int, device: torch.device) -> None:
        self.voxels = [{} for _ in range(environments)]
        self.recent = [deque(maxlen=frames) for _ in range(environments)]
        self.classes, self.device = classes, device

    def clear(self, environments: torch.Tensor) -> None:
        for each in environments.tolist():
            self.voxels[each].clear()
            self.recent[each].clear()

    def add(self, _: torch.Tensor, *frames: torch.Tensor) -> None:
        for voxels, recent, *frame in zip(self.voxels, self.recent, *frames, strict=True):
            points, scores, counts = (each.cpu().numpy() for each in frame)
            recent.append(list(map(tuple, (points[counts] // VOXEL_METRES).astype(int).tolist())))
            for cell, score in zip(recent[-1], scores[counts], strict=True):
                fused = np.maximum(voxels.get(cell, 0), score)
                voxels[cell] = fused / fused.sum()

    def cloud(self, _: torch.Tensor, viewpoints: object, size: int) -> torch.Tensor:
        clouds = np.zeros((len(self.voxels), size, self.classes + 5), np.float32)
        for voxels, recent, cloud in zip(self.voxels, self.recent, clouds, strict=True):
            for (x, y, z), row in zip(set().union(*recent), cloud, strict=False):
                own = voxels[x, y, z]
                beside = np.array([voxels[cell] for i, j, k in ADJACENT if (cell := (x + i, y + j, z + k)) in voxels])
                logs = np.log(own.clip(1e-3))
                divergence = ((logs - np.log(beside.clip(1e-3))) @ own).max() if len(beside) else 0
                row[:] = x * VOXEL_METRES, y * VOXEL_METRES, z * VOXEL_METRES, *own, divergence, -own @ logs
        return torch.from_numpy(clouds).to(self.device)


def measure(loop: Loop, seconds: float) -> tuple[float, str]:
    """Steps a second after one update, and the share of each phase."""
    loop.update()
    before, logs = loop.counters.steps, []
    total = timed(lambda: logs.append(loop.update()), seconds).seconds * len(logs)
    phases = {name: sum(log.get(name, 0) for log in logs) for name in logs[-1] if name.startswith("seconds_")}
    shares = ", ".join(f"{name.removeprefix('seconds_')} {each / total:.0%}" for name, each in phases.items())
    return (loop.counters.steps - before) / total, shares


def pretraining(options: str) -> tuple[float, str]:
    with ExitStack() as stack, redirect_stdout(io.StringIO()):
        config, selection, _ = ecl.resolve(options.split())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return measure(Pretraining(WORLD, config, selection, folder, stack), 3)


def detecting(options: str) -> tuple[float, str, float]:
    with ExitStack() as stack, redirect_stdout(io.StringIO()):
        config, _ = detection.resolve(options.split())
        frames, folder = LabelledFrames(config.data / "train"), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rate, phases = measure(Detection(WORLD, config, frames, folder, stack), 3)
    sizes = {"min_size": config.detector.short_side, "box_batch_size_per_image": config.detector.regions}
    stock = maskrcnn_resnet50_fpn_v2(num_classes=7, **sizes).to(WORLD.device)
    optimiser = torch.optim.SGD(stock.parameters(), 1e-6, momentum=0.9)

    def step() -> None:
        samples = frames.samples(list(range(config.batch_size)))
        images = [torch.tensor(frame, device=WORLD.device).permute(2, 0, 1) / 255 for frame, _ in samples]
        truths = [{key: torch.tensor(each, device=WORLD.device) for key, each in truth.items()} for _, truth in samples]
        sum(stock(images, truths).values()).backward()
        optimiser.step()
        optimiser.zero_grad()

    return rate * config.batch_size, phases, config.batch_size / warm(step, 3).seconds


def navigating(options: str, threads: int | None = None) -> tuple[float, str]:
    with ExitStack() as stack, redirect_stdout(io.StringIO()):
        config, _ = modular.resolve(options.split())
        split, folder = (
            open_split(config.episodes, "objectnav", None),
            stack.enter_context(tempfile.TemporaryDirectory()),
        )
        training = ModularTraining(WORLD, config, split, Path(folder), stack)
        if threads:
            training._agent._threads = stack.enter_context(ThreadPoolExecutor(threads))
        return measure(training, 3)


def show(name: str, ours: float, phases: str, plain: float) -> None:
    print(f"{name:36}{plain:9.1f}{ours:9.1f}{ours / plain:7.1f}   {phases}", flush=True)


def main(folder: Path) -> None:
    prepare_device(WORLD.device)
    split, houses, run = episodes(folder), folder / f"houses-{HOUSES}", folder / "ecl"
    # This also prepares every house, so that no timed run pays for it.
    counts = (
        "--labelled.frames 64 --labelled.height 480 --labelled.per_training_scene 1 --labelled.per_held_out_scene 1"
    )
    ovrl(*f"pretrain --method ecl --scenes {houses} --steps 1 --survey_episodes 2 {counts} --out {run}".split())
    print(
        f"Steps a second (for detection, frames) on {WORLD.device}\n{'':36}{'plain':>9}{'ovrl':>9}{'ratio':>7}   phases"
    )

    sizes = "" if ON_GPU else "--camera_height 120 --batch.environments 2 --batch.rollout 16"
    for name, options in (("ResNet-50", f"--preset paper {sizes}"), ("the demo's", "--preset demo")):
        ours = pretraining(f"--scenes {houses} {options}")
        with patch("ovrl_pretrain.ecl.explorer.VoxelMap", PlainMap):
            show(f"pretraining, {name}", *ours, pretraining(f"--scenes {houses} {options} --precision fp32")[0])

    sizes = "" if ON_GPU else "--batch_size 2 --detector.regions 64"
    show("detection, ResNet-50", *detecting(f"--preset paper --encoder scratch --data {run} {sizes}"))

    sizes = "" if ON_GPU else "--batch.environments 4 --batch.rollout 2"
    for name, options in (("the paper's sizes", f"--preset paper {sizes}"), ("the demo's", "--preset demo")):
        options += f" --encoder {run} --labels simulator --episodes {split}"
        ours = navigating(options)
        with patch.object(Planner, "_is_stale", return_value=True):
            show(f"modular agent, {name}", *ours, navigating(f"{options} --precision fp32", threads=1)[0])


if __name__ == "__main__":
    with workspace() as inputs:
        main(inputs)

"""Pretraining in images a second, from real shards, beside the plain PyTorch version in tests/pretrain/plain.py.

    python benchmarks/pretrain.py [--data SHARDS]    # rates
    python benchmarks/pretrain.py --curves STEPS     # whether the losses agree

The plain version has the official code's settings: a Pillow loader, unfused AdamW, and fp16 autocast on a GPU or
fp32 on a CPU. Ours is `ovrl pretrain` itself, read from its metrics.csv. Without --data, 512 px shards are collected
from the test house.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from torchvision import transforms

from ovrl.runs.config import parse
from ovrl.runs.metrics import read_metrics
from ovrl.shards.index import open_dataset
from ovrl.training.processes import World
from ovrl_pretrain.command import main as pretrain
from ovrl_pretrain.config import PretrainConfig, plan_schedule
from ovrl_pretrain.draws import Draws
from ovrl_pretrain.training import build_method

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS / "pretrain"))
import plain  # noqa: E402

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if ON_GPU else "cpu")
STEPS, WARM_STEPS = (40, 16) if ON_GPU else (3, 1)
# Method, model, and the batch on a GPU (ours, plain) and on a CPU.
CASES = [
    ("mae", "vit_small", (4096, 512), 16),
    ("mae", "vit_base", (4096, 256), 8),
    ("data2vec", "vit_base", (2048, 128), 4),
]


class PillowFrames(torch.utils.data.Dataset):
    def __init__(self, images, method):
        self.images, self.draw_masks, view = images, method.inputs.draw_masks, method.inputs.views["image"]
        crop = transforms.RandomResizedCrop(view.size, view.area, interpolation=transforms.InterpolationMode.BICUBIC)
        jitter = [transforms.ColorJitter(*view.jitter_ranges)] if view.jitter else []
        self.transform = transforms.Compose(
            [*jitter, transforms.RandomHorizontalFlip(), crop, transforms.PILToTensor()]
        )

    def __getitem__(self, index):
        masks = self.draw_masks(Draws(torch.randint(1 << 30, ()).item(), 0, range(1)))
        image = Image.open(io.BytesIO(self.images.read(index))).convert("RGB")
        return {"image": self.transform(image), **{name: value[0] for name, value in masks.items()}}


def run_plain(data, options, preset, variants):
    """Each step's loss and seconds."""
    images, config = open_dataset(data).train, parse("pretrain", PretrainConfig, options, preset, variants)
    schedule = plan_schedule(config, len(images))
    method = build_method(config, schedule, World(DEVICE), [])[0]
    groups = [{**group, "fused": None} for group in method.configure_optimizers().param_groups]
    optimiser, scaler = torch.optim.AdamW(groups), torch.amp.GradScaler(enabled=ON_GPU)
    order = torch.utils.data.RandomSampler(range(len(images)), num_samples=schedule.steps * schedule.batch_size)
    loader = torch.utils.data.DataLoader(
        PillowFrames(images, method),
        schedule.batch_size,
        sampler=order,
        num_workers=min(15, psutil.cpu_count() - 1) if ON_GPU else 0,
        pin_memory=ON_GPU,
    )
    losses, times = [], [time.perf_counter()]
    for step, batch in enumerate(loader):
        for group in optimiser.param_groups:
            group["lr"] = method.learning_rate(step)
        with torch.autocast("cuda", torch.float16, enabled=ON_GPU):
            loss = plain.loss(method, {name: value.to(DEVICE, non_blocking=True) for name, value in batch.items()})
        losses.append(loss.item())
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        method.adjust_gradients()
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()
        method.after_step()
        times.append(time.perf_counter())
    return losses, np.diff(times)


def run_ours(data, options, preset):
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
        pretrain(
            [f"--data={data}", f"--out={out}", f"--preset={preset}", "--devices=1", "--held_out_frames=2", *options]
        )
        return read_metrics(Path(out))


def rates(data):
    print(f"{'images a second at 224 px':28}{'plain':>9}{'ours':>9}{'ratio':>8}{'on data':>9}")
    for name, model, gpu_batches, cpu_batch in CASES:
        our_batch, plain_batch = gpu_batches if ON_GPU else (cpu_batch, cpu_batch)
        options = [f"--method={name}", f"--model={model}"]
        steps = STEPS * our_batch // plain_batch // (2 if ON_GPU else 1)  # enough to drain the workers' head start
        seconds = run_plain(data, [*options, f"--batch_size={plain_batch}", f"--steps={steps}"], "paper", [name])[1]
        baseline = plain_batch / seconds[WARM_STEPS:].mean()
        for precision in ["auto", "fp32"] if model == "vit_small" and not ON_GPU else ["auto"]:
            sizes = [f"--batch_size={our_batch}", f"--steps={STEPS}", f"--precision={precision}"]
            rows = run_ours(data, [*options, *sizes], "paper")[WARM_STEPS:]
            step = np.mean([our_batch / row["images_per_second"] for row in rows])
            waiting, rate = np.mean([row["seconds_data"] for row in rows]) / step, our_batch / step
            label = f"{name} {model}" + (", ours in fp32" if precision == "fp32" else "")
            print(f"{label:28}{baseline:9.1f}{rate:9.1f}{rate / baseline:7.2f}x{waiting:9.0%}", flush=True)


def curves(data, steps):
    """From the same weights, with each side's own crops and masks."""
    print(f"mean loss in each fifth of {steps} steps")
    for name in ("mae", "data2vec"):
        model = "vit_small" if ON_GPU else "vit_tiny"
        options, preset = [f"--method={name}", f"--model={model}", f"--steps={steps}"], "small" if ON_GPU else "demo"
        rows = run_ours(data, options, preset)
        ours = np.repeat([row["loss"] for row in rows], np.diff([0] + [int(row["step"]) for row in rows]))
        theirs = run_plain(data, options, preset, [name, model, f"{name}.{model}"])[0]
        for side, losses in (("plain", theirs), ("ours", ours)):
            fifths = "".join(f"{part.mean():9.4f}" for part in np.array_split(np.array(losses), 5))
            print(f"{f'{name} {model}, {side}':28}{fifths}", flush=True)


def collect(folder):
    scene, frames = TESTS / "data" / "house" / "house.glb", 8192 if ON_GPU else 64
    options = [f"--scenes={scene}", f"--out={folder}", f"--frames={frames}", "--size=512", "--workers=0"]
    subprocess.run([sys.executable, "-m", "ovrl", "collect", *options], check=True, stdout=subprocess.DEVNULL)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--curves", type=int, metavar="STEPS")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if ON_GPU else f"CPU, {torch.get_num_threads()} threads", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        shards = arguments.data or collect(Path(scratch) / "shards")
        curves(shards, arguments.curves) if arguments.curves else rates(shards)

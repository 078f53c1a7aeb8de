"""One process's part in a pretraining run."""

import warnings
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from ovrl.errors import OvrlError
from ovrl.models.backbones import build_backbone
from ovrl.models.description import EncoderDescription, Preprocessing
from ovrl.models.encoder import ENCODER_FILE, load_backbone, save_encoder
from ovrl.shards.index import Dataset
from ovrl.training.checkpoints import load_checkpoint
from ovrl.training.devices import should_compile
from ovrl.training.loop import run_once
from ovrl.training.processes import World

from .config import PretrainConfig, Schedule, backbone_spec
from .data2vec import Data2vec
from .dino import Dino
from .gauges import PICTURE_FILE
from .loader import Batch, Loader
from .mae import Mae
from .memory import fit_micro_batch
from .method import Method
from .supervisor import LATEST_ENCODER_FILE, Supervisor

METHODS = {"mae": Mae, "data2vec": Data2vec, "dino": Dino}
MOST_WORKERS = 12


def train(world: World, config: PretrainConfig, schedule: Schedule, dataset: Dataset, name: str) -> None:
    if schedule.batch_size < world.size:
        raise OvrlError(f"batch_size is {schedule.batch_size}, for {world.size} devices; give each an image at least.")
    was_finished = True

    def work(folder: Path, stack: ExitStack) -> None:
        nonlocal was_finished
        was_finished = False
        method, description = build_method(config, schedule, world, dataset.scenes)
        fit(method, description, dataset, folder)
        if world.is_main:
            save_encoder(folder / ENCODER_FILE, method.encoder, description)
            (folder / LATEST_ENCODER_FILE).unlink(missing_ok=True)

    folder = run_once(world, "pretrain", config, name, {"data": dataset.digest}, work)
    if world.is_main:
        if was_finished:
            print(f"{folder} is already finished")
        for label, file in (("reconstructions", PICTURE_FILE), ("encoder", ENCODER_FILE)):
            if (folder / file).exists():
                print(f"{label}: {folder / file}", flush=True)


def build_method(
    config: PretrainConfig, schedule: Schedule, world: World, scenes: list[str]
) -> tuple[Method, EncoderDescription]:
    spec, preprocessing, weights = backbone_spec(config), Preprocessing(), None
    if config.init:
        initial, origin = load_backbone(config.init, config.image_size)
        spec, weights = replace(spec, norm_eps=initial.spec.norm_eps), initial.net.state_dict()
        preprocessing = Preprocessing(origin.preprocessing.mean, origin.preprocessing.std)
        scenes = sorted({*scenes, *origin.scenes})
    torch.manual_seed(config.seed)
    method = METHODS[config.method](build_backbone(spec), config, schedule, world, preprocessing)
    if weights is not None:
        method.start_from(weights)
    return method.to(world.device), EncoderDescription(spec, config.method, preprocessing, scenes)


def fit(method: Method, description: EncoderDescription, dataset: Dataset, folder: Path) -> None:
    """From the folder's checkpoint, if it has one, to the end of the schedule."""
    config, schedule, world = method.config, method.schedule, method.world
    is_compiled = should_compile(world.device, config.compile)
    optimiser_state = _resume(method, folder)
    world.check_resumed_alike(method.steps_done, folder)
    if method.steps_done == schedule.steps:
        return
    share, fixed_frames = world.share(schedule.batch_size), _fixed_frames(method, dataset)
    method.micro_batch = min(len(share), config.micro_batch or fit_micro_batch(method, fixed_frames, len(share)))
    if is_compiled:
        method.compile_parts()
    if world.is_main:
        _announce(method, dataset, is_compiled)

    loader = Loader(
        dataset.train,
        method.inputs,
        seed=config.seed,
        batch_size=schedule.batch_size,
        share=share,
        steps=range(method.steps_done, schedule.steps),
        device=world.device,
        workers=_default_workers(world) if config.workers is None else config.workers,
    )
    supervisor = Supervisor(
        method,
        description,
        folder,
        fixed_frames=fixed_frames,
        is_held_out=len(dataset.held_out) > 0,
        optimiser_state=optimiser_state,
    )
    del optimiser_state
    with warnings.catch_warnings(), closing(loader):
        warnings.filterwarnings("ignore", module="lightning")  # advice on loaders, loggers and unused GPUs
        try:
            world.trainer(folder, max_epochs=1, callbacks=[supervisor], barebones=True).fit(method, loader)
        except SystemExit as error:
            if isinstance(error.__context__, KeyboardInterrupt):  # Lightning turns it into a silent exit status of 1
                raise error.__context__ from None
            raise


def _resume(method: Method, folder: Path) -> dict | None:
    """Returns the optimiser's state, since Lightning builds the optimiser later."""
    if (checkpoint := load_checkpoint(folder)) is None:
        return None
    method.load_state_dict(checkpoint["model"])
    method.steps_done = checkpoint["step"]
    return checkpoint["optimiser"]


def _fixed_frames(method: Method, dataset: Dataset) -> Batch:
    """Held-out frames if there are any. Only the main process needs more than one."""
    images = dataset.held_out if len(dataset.held_out) else dataset.train
    count = min(len(images), method.config.held_out_frames if method.world.is_main else 1)
    loader = Loader(
        images, method.inputs, seed=0, batch_size=count, share=range(count), steps=range(1), device=method.device
    )
    (frames,) = loader
    return frames


def _default_workers(world: World) -> int:
    return 0 if world.device.type == "cpu" else max(1, min(MOST_WORKERS, world.cores - 2))


def _announce(method: Method, dataset: Dataset, is_compiled: bool) -> None:
    config, schedule, world = method.config, method.schedule, method.world
    held_out = f"{len(dataset.held_out):,} held out" if len(dataset.held_out) else "none held out"
    precision = "bf16" if method.precision == torch.bfloat16 else "fp32"
    resuming = f"; resuming at step {method.steps_done:,}" if method.steps_done else ""
    print(
        f"data: {config.data} ({len(dataset.train):,} images, {held_out})\n"
        f"{config.method} on {config.model} at {config.image_size} px: {schedule.steps:,} steps of "
        f"{schedule.batch_size:,} ({schedule.steps / schedule.steps_per_epoch:.3g} epochs), {world.size} x "
        f"{world.device.type}, {precision}{', compiled' * is_compiled}, {method.micro_batch} images a pass{resuming}",
        flush=True,
    )

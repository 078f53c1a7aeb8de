"""The loop around every trainer that Lightning's own does not fit: updates, logs, progress and checkpoints."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ovrl.runs.config import StageConfig
from ovrl.runs.folders import is_finished, open_run, run_folder
from ovrl.runs.metrics import MetricsLog, PhaseTimer
from ovrl.runs.progress import Progress
from ovrl.training.checkpoints import diverged, load_checkpoint, save_checkpoint
from ovrl.training.preemption import Watch
from ovrl.training.processes import World
from ovrl.training.settings import TrainerConfig

SMOOTHING = 0.8


def run_once(
    world: World,
    stage: str,
    config: StageConfig,
    name: str,
    inputs: dict[str, str],
    work: Callable[[Path, ExitStack], None],
) -> Path:
    """Claim the run's folder, and unless it is finished call `work(folder, what to close)` in every process."""
    folder = run_folder(stage, config, name)
    with ExitStack() as stack:
        run = stack.enter_context(open_run(stage, config, name, inputs)) if world.is_main else None
        if not world.gather(run is not None and is_finished(folder))[0]:
            work(folder, stack)
            world.barrier()
            if run:
                run.finish()
    return folder


@dataclass
class Counters:
    updates: int = 0
    steps: int = 0
    best_score: float = -1.0


class Loop(ABC):
    SHOWN: ClassVar[Mapping[str, str]] = {"loss": "loss"}
    """The figures beside the progress bar, and their labels."""

    def __init__(self, world: World, config: TrainerConfig, folder: Path, steps: int) -> None:
        self.world, self.folder, self.steps, self._settings = world, folder, steps, config
        self.timer = PhaseTimer()
        self.saved = load_checkpoint(folder) or {}
        """What `state` gave for the last checkpoint. It is dropped when the run starts."""
        self.counters = Counters(**self.saved.get("counters", {}))
        world.check_resumed_alike(self.counters.steps, folder)

    @abstractmethod
    def learn(self) -> tuple[int, dict[str, float]]:
        """One update. Returns its steps over all devices, and figures for the log."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What a checkpoint keeps, with the weights under "model". Every device calls this."""

    def review(self, steps_before: int) -> dict[str, float]:
        """More figures, such as validation scores, after an update."""
        return {}

    @property
    def share_done(self) -> float:
        return min(self.counters.steps / self.steps, 1)

    def run(self, label: str) -> None:
        counters, world, settings, self.saved = self.counters, self.world, self._settings, {}
        shown: dict[str, float] = {}
        with ExitStack() as stack:
            log = world.is_main and MetricsLog(self.folder, counters.steps, settings.wandb)
            if log:
                stack.enter_context(closing(log))
            progress = stack.enter_context(Progress(label, self.steps, "steps", counters.steps, not world.is_main))
            watch = stack.enter_context(Watch(world, settings.checkpoint_minutes))
            while (before := counters.steps) < self.steps:
                figures = self.update() | self.review(before)
                if log:
                    log.log(counters.steps, figures)
                for name in self.SHOWN.keys() & figures.keys():
                    shown[name] = SMOOTHING * shown.get(name, figures[name]) + (1 - SMOOTHING) * figures[name]
                note = ", ".join(f"{title} {shown[name]:.3f}" for name, title in self.SHOWN.items() if name in shown)
                progress.advance(min(counters.steps, self.steps) - before, note)
                watch.checkpoint_if_due(self.checkpoint)
            self.checkpoint()

    def update(self) -> dict[str, float]:
        started = time.perf_counter()
        steps, figures = self.learn()
        for name, value in figures.items():
            if name.endswith(("loss", "grad_norm")) and not math.isfinite(value):
                raise diverged(self.folder, f"the {name.replace('_', ' ')}")
        self.counters.updates += 1
        self.counters.steps += steps
        return figures | self.timer.take() | {"steps_per_second": steps / (time.perf_counter() - started)}

    def checkpoint(self) -> None:
        state = self.state() | {"counters": vars(self.counters)}
        if self.world.is_main:
            save_checkpoint(self.folder, state)

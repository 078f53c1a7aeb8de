"""What happens between steps: the check on the loss, metrics, progress, checkpoints and stopping."""

import math
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import lightning

from ovrl.models.description import EncoderDescription
from ovrl.models.encoder import save_encoder
from ovrl.runs.metrics import MetricsLog
from ovrl.runs.progress import Progress
from ovrl.training.checkpoints import diverged, save_checkpoint
from ovrl.training.preemption import Watch

from .gauges import examine
from .loader import Batch
from .method import Method

LATEST_ENCODER_FILE = "latest-encoder.safetensors"
ROWS_IN_A_RUN, LONGEST_ROW_GAP = 50, 100
ROWS_PER_EXAMINATION = 10


class Supervisor(lightning.Callback):
    def __init__(
        self,
        method: Method,
        description: EncoderDescription,
        folder: Path,
        *,
        fixed_frames: Batch,
        is_held_out: bool,
        optimiser_state: dict[str, Any] | None,
    ) -> None:
        self._method, self._description, self._folder = method, description, folder
        self._fixed_frames, self._is_held_out, self._optimiser_state = fixed_frames, is_held_out, optimiser_state
        self._row_gap = min(math.ceil(method.schedule.steps / ROWS_IN_A_RUN), LONGEST_ROW_GAP)
        self._losses: list[float] = []
        self._gauges: dict[str, float] = {}
        self._progress: Progress | None = None
        self._open = ExitStack()

    def on_train_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        method, world = self._method, self._method.world
        if self._optimiser_state is not None:
            trainer.optimizers[0].load_state_dict(self._optimiser_state)
            self._optimiser_state = None
        # This replaces Lightning's signal handlers, which stop without saving.
        self._watch = self._open.enter_context(Watch(world, method.config.checkpoint_minutes))
        if world.is_main:
            self._log = self._open.enter_context(
                closing(MetricsLog(self._folder, method.steps_done, method.config.wandb))
            )
        self._last_step_ended, self._waited = time.perf_counter(), 0.0

    def on_train_batch_start(self, *arguments: Any) -> None:
        self._waited += time.perf_counter() - self._last_step_ended

    def on_train_batch_end(self, trainer: lightning.Trainer, module: Any, outputs: Any, *arguments: Any) -> None:
        method, step = self._method, self._method.steps_done
        self._losses.append(loss := method.world.sum(outputs["loss"]).item())
        if not math.isfinite(loss):
            raise diverged(self._folder, f"the loss at step {step}")
        is_last, note = step == method.schedule.steps, None
        if step % self._row_gap == 0 or step == 1 or is_last:
            note = self._write_row(step, is_last or step == 1 or step % (self._row_gap * ROWS_PER_EXAMINATION) == 0)
        self._show_progress(step, note)
        if is_last:
            self._save()
        else:
            self._watch.checkpoint_if_due(self._save)
        self._last_step_ended = time.perf_counter()

    def _show_progress(self, step: int, note: str | None) -> None:
        """The clock starts after the first step, whose compiling would spoil the ETA."""
        batch, steps = self._method.schedule.batch_size, self._method.schedule.steps
        if self._progress is None:
            progress = Progress("pretrain", steps * batch, "images", step * batch, quiet=not self._method.world.is_main)
            self._progress = self._open.enter_context(progress)
        self._progress.advance(step * batch - self._progress.done, note)

    def _write_row(self, step: int, should_examine: bool) -> str | None:
        """A row's loss is the mean, and its seconds the sums, since the row before."""
        method, losses = self._method, self._losses
        seconds = {"seconds_data": self._waited, **method.timer.take()}
        self._losses, self._waited = [], 0.0
        if not method.world.is_main:
            return None
        row = {
            "epoch": step / method.schedule.steps_per_epoch,
            "loss": sum(losses) / len(losses),
            "learning_rate": method.learning_rate(step - 1),
            "images_per_second": len(losses) * method.schedule.batch_size / sum(seconds.values()),
            **seconds,
        }
        if should_examine:
            self._gauges = examine(method, self._fixed_frames, self._is_held_out, self._folder)
            row |= self._gauges
        self._log.log(step, row)
        notes = {"loss": row["loss"], "held-out": self._gauges.get("held_out_loss")}
        if method.config.method != "mae":
            notes["spread"] = self._gauges.get("feature_spread")
            notes["information"] = self._gauges.get("teacher_information")
        shown = [f"{name} {value:.3f}" for name, value in notes.items() if value is not None]
        return ", ".join([*shown, f"data {seconds['seconds_data'] / sum(seconds.values()):.0%}"])

    def _save(self) -> None:
        method = self._method
        if method.world.is_main:
            state = {"model": method.state_dict(), "optimiser": method.trainer.optimizers[0].state_dict()}
            save_checkpoint(self._folder, state | {"step": method.steps_done})
            if method.steps_done < method.schedule.steps:  # under its own name, so as not to pass for a finished one
                save_encoder(self._folder / LATEST_ENCODER_FILE, method.encoder, self._description)

    def on_train_end(self, *arguments: Any) -> None:
        self._open.close()

    def on_exception(self, trainer: lightning.Trainer, module: Any, exception: BaseException) -> None:
        self._open.__exit__(type(exception), exception, None)

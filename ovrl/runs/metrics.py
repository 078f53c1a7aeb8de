"""`metrics.csv`, wandb when asked for, and the time that each phase of a step takes."""

import csv
import io
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ovrl.errors import OvrlError
from ovrl.files import write_bytes
from ovrl.runs.folders import stored_config

METRICS_FILE = "metrics.csv"
WANDB_ID_FILE = "wandb-id"


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """A run's rows, without their empty cells."""
    if not (folder / METRICS_FILE).exists():
        return []
    whole_lines = (folder / METRICS_FILE).read_text().split("\n")[:-1]  # a killed run may leave half a row
    return [{name: float(cell) for name, cell in row.items() if cell} for row in csv.DictReader(whole_lines)]


class MetricsLog:
    """Rows after `resume_step` are dropped, since a resumed run will write them again."""

    def __init__(self, folder: Path, resume_step: int = 0, wandb_project: str | None = None) -> None:
        self._folder = folder
        self._columns: list[str] = []
        self._kept = [row for row in read_metrics(folder) if row["step"] <= resume_step]
        self._wandb = _start_wandb(folder, wandb_project) if wandb_project else None

    def log(self, step: int, values: Mapping[str, float]) -> None:
        row = {"step": step, **values}
        if row.keys() <= set(self._columns):
            with (self._folder / METRICS_FILE).open("a") as file:
                file.write(self._lines([row]))
        else:
            rows = [*(read_metrics(self._folder) if self._columns else self._kept), row]
            self._columns = list(dict.fromkeys(name for each in rows for name in each))
            write_bytes(self._folder / METRICS_FILE, (",".join(self._columns) + "\n" + self._lines(rows)).encode())
        if self._wandb is not None:
            self._wandb.log(row)

    def _lines(self, rows: list[dict[str, float]]) -> str:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n").writerows(
            {name: f"{value:.0f}" if name == "step" else f"{value:.6g}" for name, value in row.items()} for row in rows
        )
        return text.getvalue()

    def close(self) -> None:
        if self._wandb is not None:
            self._wandb.finish()


def _start_wandb(folder: Path, project: str) -> Any:
    import wandb

    if not (folder / WANDB_ID_FILE).exists():  # so that a folder that is started over gets a new wandb run
        write_bytes(folder / WANDB_ID_FILE, secrets.token_hex(8).encode())
    try:
        run = wandb.init(
            project=project, name=folder.name, id=(folder / WANDB_ID_FILE).read_text(), resume="allow", dir=folder,
            config=stored_config(folder),
        )  # fmt: skip
    except wandb.errors.Error as error:
        raise OvrlError(f"wandb cannot start ({error}); run `wandb login`, or set WANDB_MODE=offline.") from error
    run.define_metric("*", step_metric="step")  # wandb's own step cannot go back to a checkpoint's
    return run


class PhaseTimer:
    """`with timer("render"): ...`, then `timer.take()` for the seconds since the last take."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._seconds[f"seconds_{phase}"] += time.perf_counter() - started

    def take(self) -> dict[str, float]:
        seconds, self._seconds = self._seconds, defaultdict(float)
        return dict(seconds)

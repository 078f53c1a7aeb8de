"""The one file that a run resumes from."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from ovrl.errors import OvrlError
from ovrl.files import atomic_path, check_version

CHECKPOINT_FILE = "checkpoint.pt"
CHECKPOINT_FORMAT = 1


def save_checkpoint(folder: Path, state: Mapping[str, Any]) -> None:
    """`state` holds tensors and plain Python values. Its "model" entry must be finite to replace the last one."""
    for name, tensor in _tensors(state["model"], "model"):
        if not tensor.isfinite().all():
            raise diverged(folder, name)
    # Through a Python file, so that a full disk is an OSError.
    with atomic_path(folder / CHECKPOINT_FILE) as partial, partial.open("wb") as file:
        torch.save({"version": CHECKPOINT_FORMAT, **state}, file)


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """On the CPU, whatever wrote it. None if the run has no checkpoint yet."""
    path = folder / CHECKPOINT_FILE
    if not path.exists():
        return None
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise OvrlError(
            f"{path} is damaged ({type(error).__name__}); restore it, or delete it to start over."
        ) from error
    check_version(path, state.pop("version", None), CHECKPOINT_FORMAT)
    return state


def diverged(folder: Path, what: str) -> OvrlError:
    """The error for a loss or weight that is not finite."""
    path = folder / CHECKPOINT_FILE
    kept = f"the last good checkpoint is {path}" if path.exists() else "no checkpoint had been written"
    return OvrlError(f"{what} is not finite, and {kept}; start a run with a lower learning rate or --precision fp32.")


def _tensors(value: Any, name: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _tensors(item, f"{name}.{key}")

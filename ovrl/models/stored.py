"""A model as one `.safetensors` file, whose metadata says how to build it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
from torch import nn

from ovrl.errors import OvrlError
from ovrl.files import check_version, write_bytes
from ovrl.models.foreign_weights import read_safetensors

Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True)
class ModelFormat:
    kind: str
    file: str
    """Its name in a run folder."""
    maker: str
    """The command that writes one."""
    version: int = 1

    @property
    def key(self) -> str:
        return f"ovrl_{self.kind.replace(' ', '_')}"

    def path(self, source: Path) -> Path:
        return source / self.file if source.is_dir() else source

    def holds(self, source: Path) -> bool:
        path = self.path(source)
        return path.is_file() and path.suffix == ".safetensors" and self.key in read_safetensors(path)[1]

    def save(self, path: Path, model: nn.Module, description: dict[str, Any]) -> None:
        # Copies, because on a GPU a recurrent layer's weights are views of one buffer, which safetensors refuses.
        weights = {key: value.detach().to("cpu", copy=True).contiguous() for key, value in model.state_dict().items()}
        metadata = {self.key: json.dumps({"version": self.version, **description})}
        write_bytes(path, safetensors.torch.save(weights, metadata))

    def load(self, source: Path, build: Callable[[dict[str, Any]], Model]) -> tuple[Model, dict[str, Any]]:
        """From the file, or from the run folder that holds it. The model is on the CPU, in evaluation mode."""
        path = self.path(source)
        if not path.is_file():
            raise OvrlError(f"{path} does not exist; give the output of {self.maker}.")
        if path.suffix != ".safetensors":
            raise OvrlError(f"{path} is not a .safetensors file, and a pickle could run code; give a {self.file}.")
        weights, metadata = read_safetensors(path)
        if self.key not in metadata:
            kinds = (key.removeprefix("ovrl_").replace("_", " ") for key in metadata if key.startswith("ovrl_"))
            found = "".join(f" (its kind is {kind})" for kind in kinds)
            raise OvrlError(f"{path} holds no {self.kind}{found}; give a {self.file} from {self.maker}.")
        try:
            stored = json.loads(metadata[self.key])
            check_version(path, stored["version"], self.version)
            model = build(stored)
            model.load_state_dict(weights)
        except (ValueError, KeyError, TypeError, RuntimeError) as error:
            raise OvrlError(f"{path} does not match its own description ({error!r:.200}); copy it again.") from error
        return model.eval(), stored

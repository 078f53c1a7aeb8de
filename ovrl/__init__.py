"""Simulate, pretrain and navigate. The public names load on first use, so importing this is instant."""

from importlib import import_module
from types import ModuleType
from typing import Any

from ovrl.errors import OvrlError

_HOMES = {
    "NavMesh": "ovrl.navmesh.mesh",
    "load_agent": "ovrl.models.agent",
    "load_detector": "ovrl.models.detector",
    "load_encoder": "ovrl.models.encoder",
    "load_episodes": "ovrl.tasks.episodes",
    "load_scene": "ovrl.render.scene",
}
__all__ = [
    "NavMesh",
    "OvrlError",
    "load_agent",
    "load_detector",
    "load_encoder",
    "load_episodes",
    "load_scene",
    "render",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ovrl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


class _RenderPackage(ModuleType):
    """`ovrl.render` names both a package and the public function, so the package is callable."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return import_module("ovrl.render.frames").render(*args, **kwargs)


render = import_module("ovrl.render")
render.__class__ = _RenderPackage

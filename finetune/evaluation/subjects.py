"""The trained agents that can be scored: a policy that acts on pixels, and the modular agent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ovrl.mapping.labels import open_labeller
from ovrl.models.detector import DETECTOR, load_detector
from ovrl.models.policy_file import Provenance, load_policy
from ovrl.sim.backend import Backend
from ovrl.tasks.baselines import BatchAgent
from ovrl.training.devices import choose_precision
from ovrl.training.processes import World

from ..modular import videos as modular_videos
from ..modular.agent import ModularAgent
from ..modular.command import SIMULATOR
from ..modular.networks import load_modular
from .config import EvaluateConfig
from .playing import PolicyAgent
from .videos import Filmer, film


@dataclass(frozen=True)
class Subject:
    new_agent: Callable[[int], BatchAgent]
    """For this many environments."""
    provenance: Provenance = field(default_factory=Provenance)
    film: Filmer = film
    notes: dict[str, Any] = field(default_factory=dict)
    """For the results."""
    detector_scenes: list[str] = field(default_factory=list)


def load_subject(run: Path, config: EvaluateConfig, world: World, backend: Backend) -> Subject:
    if config.task == "objectnav_modular":
        return _modular(run, config, world, backend)
    policy, provenance = load_policy(run)
    if world.device.type == "cuda":  # a CPU stays in fp32, where rows do not depend on the batch size
        policy.encoder_dtype = choose_precision(world.device)
    return Subject(
        partial(PolicyAgent, policy.to(world.device), sample=config.sample, augment=config.augment), provenance
    )


def _modular(run: Path, config: EvaluateConfig, world: World, backend: Backend) -> Subject:
    policy, provenance = load_modular(run)
    own = (run if run.is_dir() else run.parent) / DETECTOR.file if policy.spec.uses_detector else SIMULATOR
    labels = str(config.labels or own)
    labeller = open_labeller(labels, policy.spec.categories, backend, world.device)
    options = {"sample": config.sample is not False, "random_directions": config.random_directions}
    new_agent = partial(ModularAgent, policy.to(world.device), labeller, **options)  # type: ignore[arg-type]
    notes = {"labels": labels if labels == SIMULATOR else "detector", "random_directions": config.random_directions}
    scenes = [] if labels == SIMULATOR else load_detector(labels).spec.scenes
    return Subject(new_agent, provenance, partial(modular_videos.film, new_agent), notes, scenes)

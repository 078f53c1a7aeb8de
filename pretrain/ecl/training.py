"""Algorithm 1: explore, train both encoders on the walk, reward it, improve the explorer, keep labelled frames.

Shapes: T steps, E environments on this device, B some of them.
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ovrl.files import read_json
from ovrl.mapping.labels import open_labeller
from ovrl.models.backbones import build_backbone
from ovrl.models.description import EncoderDescription, Preprocessing
from ovrl.models.detector import DETECTOR
from ovrl.models.ecl_encoders import POINTS, FrameEncoder, configure, save_point_encoder
from ovrl.models.encoder import ENCODER_FILE, save_encoder
from ovrl.models.names import BackboneSpec
from ovrl.runs.folders import weights_hash
from ovrl.scenes.selection import Selection, shuffled
from ovrl.shards.manifest import LABELLED_FOLDER
from ovrl.sim.backend import open_backend
from ovrl.tasks.rota import Rota
from ovrl.training.devices import choose_precision, compile_backbones
from ovrl.training.learner import Figures, Indices, Learner, Part, adam, minibatches
from ovrl.training.loop import Loop, run_once
from ovrl.training.ppo import Experience, Targets
from ovrl.training.processes import World

from .config import EclConfig
from .curiosity import Curiosity
from .explorer import Explorer, Roamer, Walk
from .gathering import Gatherer
from .representation import Representation, Windows, judge
from .survey import MAPS_FILE, SURVEY_FILE, describe, survey
from .walkers import MOVES, Walkers


def train(world: World, config: EclConfig, selection: Selection, name: str) -> None:
    config.batch.check_devices(world.size)
    replace(config.batch, minibatches=config.representation.minibatches).check_devices(world.size)
    inputs = {"scenes": selection.digest} | weights_hash("detector", config.labels, DETECTOR.file)

    def work(folder: Path, stack: ExitStack) -> None:
        pretraining = Pretraining(world, config, selection, folder, stack)
        pretraining.run("pretrain ecl")
        pretraining.finish()

    folder = run_once(world, "pretrain", config, name, inputs, work)
    if world.is_main:
        print(describe(read_json(folder / SURVEY_FILE)))
        for label, file in (("maps", MAPS_FILE), ("labelled frames", LABELLED_FOLDER), ("encoder", ENCODER_FILE)):
            if (folder / file).exists():
                print(f"{label}: {folder / file}")


class Pretraining(Loop):
    """A resumed run starts new episodes: the environments and their maps are not kept."""

    SHOWN: ClassVar = {"action_accuracy": "actions predicted", "retrieval": "clouds matched", "seen": "m² seen"}

    def __init__(self, world: World, config: EclConfig, selection: Selection, folder: Path, stack: ExitStack) -> None:
        super().__init__(world, config, folder, config.steps)
        self._config, self._selection = config, selection
        self._rng = np.random.default_rng([config.seed, self.counters.updates, world.rank])
        self._build()
        self._backend = stack.enter_context(closing(open_backend(config.sim, str(world.device), config.up)))
        self._labeller = open_labeller(config.labels, config.categories, self._backend, world.device)
        size, saved_shards = len(world.share(config.batch.environments)), self.saved.get("shards", [])
        self._gatherer = Gatherer(config, selection, self._backend, world, folder, saved_shards)

        endless, scene_steps = range(config.batch.scene_steps + 1), config.batch.scene_steps
        self._rotas = [Rota(len(selection.training), lambda _: endless, scene_steps, self._rng) for _ in range(size)]
        self._backend.prefetch([selection.training[rota.upcoming_scene].path for rota in self._rotas])
        walkers = Walkers(self._backend, size, config.episode_steps, self._next_scene, self._rng, world.device)
        # So that episodes do not all end together.
        walkers.navigation.steps[:] = self._rng.integers(config.episode_steps, size=size)
        self.roamer = Roamer(self.explorer, walkers, self._labeller, config, self._rng, self.timer)
        self._whole_from = self.counters.steps + config.episode_steps * config.batch.environments

    def _build(self) -> None:
        config, world = self._config, self.world
        torch.manual_seed(config.seed)
        spec = BackboneSpec(config.model, config.camera_height // 2)
        self.encoder = FrameEncoder(build_backbone(spec), Preprocessing())
        self.representation = Representation(self.encoder, config)
        is_curious = config.explorer != "random"
        self.explorer = Explorer(self.encoder, config.hidden_size) if is_curious else None
        self.curiosity = Curiosity(spec, config) if is_curious else None
        parts = {"representation": self.representation, "explorer": self.explorer, "curiosity": self.curiosity}
        self.model = nn.ModuleDict({name: part for name, part in parts.items() if part}).to(world.device)
        configure(self.model, choose_precision(world.device, config.precision), config.batch.frames_at_once)
        backbones = (each.backbone for each in self.model.modules() if isinstance(each, FrameEncoder))
        compile_backbones(backbones, world.device, config.compile)

        rates = {"all": (config.representation.lr, list(self.representation.parameters()))}
        self._learners = {"representation": Learner(self.representation, adam(rates), world)}
        if self.explorer and self.curiosity:
            optimiser = adam({"all": (config.lr, list(self.explorer.parameters()))})
            self._learners["explorer"] = Learner(self.explorer, optimiser, world, config.max_grad_norm)
            self._learners["curiosity"] = self.curiosity.learner(world)
        if self.saved:
            self.model.load_state_dict(self.saved["model"])
            for name, learner in self._learners.items():
                learner.optimiser.load_state_dict(self.saved["optimisers"][name])

    def learn(self) -> tuple[int, dict[str, float]]:
        batch, update = self._config.batch, self.counters.updates
        walk, steps = self.roamer.collect(batch.rollout), batch.rollout * batch.environments
        with self.timer("represent"):
            figures = self._represent(walk)
        if self.curiosity:
            with self.timer("reward"):
                rewards_TE, curiosity = self.curiosity.reward(walk, self._learners["curiosity"], self.world, update)
            with self.timer("improve"):
                figures |= curiosity | self._improve(walk, rewards_TE)
        if self._config.labelled.frames:
            with self.timer("gather"):
                self._gatherer.sample(walk, update, (self.counters.steps + steps) / self.steps, self._rng)
            figures["labelled_frames"] = self._gatherer.count
        return steps, figures | self._behaviour(walk)

    def state(self) -> dict[str, Any]:
        optimisers = {name: learner.optimiser.state_dict() for name, learner in self._learners.items()}
        return {"model": self.model.state_dict(), "optimisers": optimisers, "shards": self._gatherer.state()}

    def finish(self) -> None:
        config, selection, backbone = self._config, self._selection, self.encoder.backbone
        if config.labelled.frames:
            self._gatherer.finish()
        if not self.world.is_main:
            return
        if self._gatherer.count < config.labelled.frames:
            print(f"only {self._gatherer.count:,} of {config.labelled.frames:,} labelled frames came into view")
        names = sorted(scene.name for scene in selection.training)
        save_encoder(self.folder / ENCODER_FILE, backbone, EncoderDescription(backbone.spec, "ecl", scenes=names))
        save_point_encoder(self.folder / POINTS.file, self.representation.points)
        scenes = [scene.path for scene in shuffled(selection.held_out or selection.training)]
        arguments = scenes, bool(selection.held_out), self._backend, self._labeller, config
        survey(self.folder, self.explorer, self.representation, *arguments)

    def _represent(self, walk: Walk) -> dict[str, float]:
        """The figures are those of the first pass, in which the windows are new."""
        settings, learner = self._config.representation, self._learners["representation"]
        passes = []
        for _ in range(settings.epochs):
            for minibatch_B in np.array_split(self._rng.permutation(self.roamer.walkers.slots), settings.minibatches):
                windows = Windows.of(walk, minibatch_B, settings.window)
                learner.step([Part(1, partial(judge, windows, settings.beta, self.world))], 1)
            passes.append(learner.take_figures())
        return passes[0]

    def _improve(self, walk: Walk, rewards_TE: Tensor) -> dict[str, float]:
        config, learner, left = self._config, self._learners["explorer"], 1 - self.share_done
        learner.set_rates(lambda _, base: base * left)
        experience = Experience(
            actions_TE=walk.actions_TE, log_probs_TE=walk.log_probs_TE, values_TE=walk.values_FE[:-1],
            rewards_TE=rewards_TE, ends_TE=walk.starts_FE[1:], next_values_E=walk.values_FE[-1],
        )  # fmt: skip
        targets = Targets(experience, replace(config.ppo, clip=max(config.ppo.clip * left, 1e-6)))

        def replay(part_B: Indices, explorer: nn.Module) -> Figures:
            inputs = walk.frames_FEHWC[:-1, part_B], walk.starts_FE[:-1, part_B], walk.first_state[:, :, part_B]
            return targets.judge(part_B, *explorer(*inputs)[:2])

        for parts in minibatches(config.batch, config.ppo.epochs, self.world, self._rng):
            learner.step_over(parts, config.batch, replay)
        figures = learner.take_figures()
        return {f"ppo_{name}" if name in ("loss", "grad_norm") else name: value for name, value in figures.items()}

    def _behaviour(self, walk: Walk) -> dict[str, float]:
        """Over all devices: the share of each action and of collisions, and the coverage of whole episodes."""
        counts = [*walk.actions_TE.flatten().bincount(minlength=len(MOVES)).tolist(), int(walk.collided_TE.sum())]
        areas = [len(walk.coverage["seen"]), sum(walk.coverage["seen"]), sum(walk.coverage["visited"])]
        *counts, episodes, seen, visited = self.world.sum(torch.tensor(counts + areas, dtype=torch.float64)).tolist()
        names, steps = ("forward", "left", "right", "collisions"), sum(counts[: len(MOVES)])
        figures = {name: count / steps for name, count in zip(names, counts, strict=True)}
        if episodes and self.counters.steps >= self._whole_from:
            figures |= {"seen": seen / episodes, "visited": visited / episodes}
        return figures

    def _next_scene(self, slot: int) -> Path:
        rota, scenes = self._rotas[slot], self._selection.training
        rota.next(self._config.episode_steps)
        if rota.is_ending:
            self._backend.prefetch([scenes[rota.upcoming_scene].path])
        return scenes[rota.scene].path

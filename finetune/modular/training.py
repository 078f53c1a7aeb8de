"""PPO for both policies of the modular agent. A step of a rollout is one decision, and the moves that follow it.

Shapes: T decisions, E environments on this device, B some of them.
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from ovrl.files import write_bytes
from ovrl.mapping.labels import open_labeller
from ovrl.models.detector import DETECTOR
from ovrl.models.ecl_encoders import POINTS, FrameEncoder, configure, load_point_encoder
from ovrl.models.encoder import ENCODER_FILE
from ovrl.models.names import TIMM_PREFIX
from ovrl.models.policy_file import POLICY_FILE, Provenance
from ovrl.runs.folders import weights_hash
from ovrl.scenes.datasets import scene_name
from ovrl.sim.backend import open_backend
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.episodes import EpisodeSet
from ovrl.tasks.navigation import Navigation, Slots
from ovrl.training.devices import choose_precision, compile_backbones
from ovrl.training.learner import Figures, Indices, Learner, adam, minibatches
from ovrl.training.loop import Loop, run_once
from ovrl.training.ppo import Experience, Targets, log_probabilities
from ovrl.training.processes import World

from ..assembly import starting_backbone
from ..inputs import SCRATCH
from ..splits import dataset_versions, open_split
from ..supply import Supply, episode_means
from .agent import ModularAgent
from .command import SIMULATOR
from .config import ModularConfig
from .networks import ModularPolicy, ModularSpec, Situation, save_modular

POLICIES = ("exploration", "identification")
LOGGED_MEASURES = ("success", "spl", "believed_success", "distance_to_success", "steps")


def train(world: World, config: ModularConfig, name: str) -> None:
    config.batch.check_devices(world.size)
    assert config.episodes is not None
    episodes = open_split(config.episodes, "objectnav", config.scenes)
    inputs = {"episodes": episodes.digest} | weights_hash("starting weights", config.encoder, ENCODER_FILE)
    inputs |= weights_hash("detector", config.labels, DETECTOR.file)

    def work(folder: Path, stack: ExitStack) -> None:
        training = ModularTraining(world, config, episodes, folder, stack)
        training.run("finetune objectnav_modular")
        if world.is_main:
            if config.labels != SIMULATOR:
                write_bytes(folder / DETECTOR.file, DETECTOR.path(Path(str(config.labels))).read_bytes())
            save_modular(
                folder / POLICY_FILE, training.policy, replace(training.provenance, steps=training.counters.steps)
            )

    folder = run_once(world, "finetune", config, name, inputs, work)
    if world.is_main:
        print(f"policy: {folder / POLICY_FILE}")


def starting_policy(config: ModularConfig, categories: list[str], quiet: bool) -> tuple[ModularPolicy, list[str]]:
    """With the scenes that its encoders have seen. A point encoder carries over only to the same categories."""
    torch.manual_seed(config.seed)
    size = config.agent.camera_height // 2 if config.encoder == SCRATCH else None
    backbone, description = starting_backbone(str(config.encoder), config.model, size)
    source = Path(str(config.encoder))
    file = (source if source.is_dir() else source.parent) / POINTS.file
    points = (
        load_point_encoder(file)
        if config.pretrained_points and description.method == "ecl" and file.is_file()
        else None
    )
    if points and set(points.categories) != set(categories):
        points = None
    if not quiet:
        print(f"point encoder: {file if points else 'random weights'}")
    spec = ModularSpec(
        agent=replace(config.agent, cloud_size=points.width) if points else config.agent,
        backbone=backbone.spec,
        categories=points.categories if points else categories,
        uses_detector=config.labels != SIMULATOR,
    )
    policy = ModularPolicy(spec, FrameEncoder(backbone, description.preprocessing))
    if points:
        for chooser in (policy.exploration, policy.identification):
            chooser.points.load_state_dict(points.state_dict())
    return policy, description.scenes


class ModularTraining(Loop):
    """A resumed run starts new episodes: the environments and their maps are not kept."""

    SHOWN: ClassVar = {"episode_success": "success", "episode_believed_success": "believed", "episode_spl": "SPL"}

    def __init__(
        self, world: World, config: ModularConfig, episodes: EpisodeSet, folder: Path, stack: ExitStack
    ) -> None:
        super().__init__(world, config, folder, config.steps)
        self._config, self._rng = config, np.random.default_rng([config.seed, self.counters.updates, world.rank])
        categories = sorted(episodes.categories, key=episodes.categories.__getitem__)
        self.policy, encoder_scenes = starting_policy(config, categories, quiet=not world.is_main)
        policy, backbone = self.policy.to(world.device), self.policy.encoder.backbone.eval()
        configure(policy, choose_precision(world.device, config.precision))
        compile_backbones([backbone], world.device, config.compile)
        optimiser = adam({"all": (config.lr, list(policy.parameters()))})
        self._learner = Learner(
            policy, optimiser, world, config.max_grad_norm, backbone.spec.model.startswith(TIMM_PREFIX)
        )
        if self.saved:
            policy.load_state_dict(self.saved["model"])
            optimiser.load_state_dict(self.saved["optimiser"])

        backend = stack.enter_context(closing(open_backend(config.sim, str(world.device), episodes.up)))
        labeller = open_labeller(str(config.labels), policy.spec.categories, backend, world.device)
        self._navigation = Navigation(OBJECTNAV, backend, len(world.share(config.batch.environments)))
        self._supply = Supply(episodes, list(episodes.counts), self._navigation, config.batch.scene_steps, self._rng)
        self._agent = ModularAgent(policy, labeller, len(self._navigation.slots), timer=self.timer)
        self.provenance = Provenance(
            scenes=sorted(map(scene_name, self._supply.scenes)), encoder_scenes=encoder_scenes,
            dataset_versions=dataset_versions(episodes), simulator=f"{backend.name} {backend.version}",
        )  # fmt: skip
        self._begin(self._navigation.slots)

    def learn(self) -> tuple[int, dict[str, float]]:
        config, agent, navigation = self._config, self._agent, self._navigation
        first_states_2ED, decisions, outcomes = agent.states_2ED.clone(), [], []
        finished: dict[str, list[float]] = {name: [] for name in LOGGED_MEASURES}
        for _ in range(config.batch.rollout):
            decisions.append(agent.decide(navigation, navigation.slots))
            outcomes.append(self._follow(finished))
        rewards_TE, ends_TE, steps_TE = (agent.mapper.on_device(np.stack(each)) for each in zip(*outcomes, strict=True))

        with self.timer("learn"):
            situations = Situation(*map(torch.cat, zip(*(each.situation for each in decisions), strict=True)))
            actions_T2E, targets = agent.mapper.on_device(np.stack([each.actions_2N for each in decisions])), []
            for kind, following in enumerate(agent.consider(navigation, navigation.slots)[1]):
                logits_TEA, values_TE, _ = map(torch.cat, zip(*(each.choices[kind] for each in decisions), strict=True))
                experience = Experience(
                    actions_TE=actions_T2E[:, kind], log_probs_TE=log_probabilities(logits_TEA, actions_T2E[:, kind]),
                    values_TE=values_TE, rewards_TE=rewards_TE, ends_TE=ends_TE, next_values_E=following.values_TB[0],
                )  # fmt: skip
                targets.append(Targets(experience, config.ppo))

            def replay(part_B: Indices, policy: nn.Module) -> Figures:
                choices = policy(Situation(*(each[:, part_B] for each in situations)), first_states_2ED[:, part_B])
                judged = [each.judge(part_B, *choice[:2]) for each, choice in zip(targets, choices, strict=True)]
                named = zip(POLICIES, judged, strict=True)
                figures = {f"{policy}_{name}": value for policy, each in named for name, value in each.items()}
                return {"loss": judged[0]["loss"] + judged[1]["loss"]} | figures

            for parts in minibatches(config.batch, config.ppo.epochs, self.world, self._rng):
                self._learner.step_over(parts, config.batch, replay)
            figures = self._learner.take_figures()
        return int(self.world.sum(steps_TE.sum())), figures | episode_means(finished, LOGGED_MEASURES, self.world)

    def state(self) -> dict[str, Any]:
        return {"model": self.policy.state_dict(), "optimiser": self._learner.optimiser.state_dict()}

    def _follow(self, finished: dict[str, list[float]]) -> tuple[NDArray, NDArray, NDArray]:
        """Move until the next decision. Returns each environment's reward, whether it ended, and its steps."""
        agent, navigation, rewards = self._agent, self._navigation, self._config.reward
        everyone, active = agent.mapper.on_device(navigation.slots), navigation.slots
        areas_before_E, steps_before_E = agent.mapper.grid.explored_area(everyone), navigation.steps.copy()
        for _ in range(self._config.agent.decision_steps):
            actions_N = agent.move(active)
            with self.timer("simulate"):
                active = active[~navigation.step(active, actions_N)]
            if not len(active):
                break
            agent.observe(navigation, active)
        areas_E = (agent.mapper.grid.explored_area(everyone) - areas_before_E).cpu().numpy()
        steps_E = navigation.steps - steps_before_E
        measures, ends_E = navigation.measures(navigation.slots), ~np.isin(navigation.slots, active)
        rewards_E = rewards.success * measures["success"] - rewards.slack * steps_E + rewards.area * areas_E
        if ends_E.any():
            for name, values in finished.items():
                values += measures[name][ends_E].tolist()
            self._begin(np.flatnonzero(ends_E))
        return rewards_E.astype(np.float32), ends_E, steps_E

    def _begin(self, slots: Slots) -> None:
        navigation = self._navigation
        for slot in slots.tolist():
            navigation.begin(slot, self._supply.next_trial(slot, int(navigation.steps[slot])))
        self._agent.begin(navigation, slots, self._rng.integers(1 << 32, size=len(slots)).tolist())
        self._agent.observe(navigation, slots)

"""Training a navigation policy by either method: validation, and the policy file."""

import math
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import torch

from ovrl.errors import OvrlError
from ovrl.models.encoder import ENCODER_FILE
from ovrl.models.policy_file import POLICY_FILE, save_policy
from ovrl.runs.folders import weights_hash
from ovrl.scenes.datasets import scene_name
from ovrl.sim.backend import open_backend
from ovrl.tasks.episodes import EpisodeSet
from ovrl.training.devices import choose_precision, compile_backbones
from ovrl.training.loop import Loop, run_once
from ovrl.training.processes import World

from .assembly import learning_rate, policy_learner, starting_policy
from .cloning import Cloning
from .config import FinetuneConfig
from .evaluation.playing import PolicyAgent, choose_episodes, play
from .method import Method, Setup
from .reinforcement import Reinforcement
from .splits import dataset_versions, open_split

STEPS_PER_SCENE, STEPS_PER_DEMONSTRATION, MOST_SCALED_STEPS = 7_000_000, 5_000, 500_000_000


def train(world: World, config: FinetuneConfig, name: str) -> None:
    config.batch.check_devices(world.size)
    assert config.episodes is not None
    episodes = open_split(config.episodes, "demonstrations" if config.method == "bc" else config.task, config.scenes)
    start = (config.run, POLICY_FILE) if config.run else (str(config.encoder), ENCODER_FILE)
    inputs = {"episodes": episodes.digest} | weights_hash("starting weights", *start)

    def work(folder: Path, stack: ExitStack) -> None:
        training = Training(world, config, episodes, folder, stack)
        training.run(f"finetune {config.task}")
        training.finish()

    folder = run_once(world, "finetune", config, name, inputs, work)
    if world.is_main:
        print(f"policy: {folder / POLICY_FILE}")


class Training(Loop):
    SHOWN: ClassVar = {
        "loss": "loss",
        "frequency_loss": "by action frequencies",
        "episode_success": "success",
        "episode_spl": "SPL",
    }

    def __init__(
        self, world: World, config: FinetuneConfig, episodes: EpisodeSet, folder: Path, stack: ExitStack
    ) -> None:
        scene_ids = list(episodes.counts)[: config.max_scenes]
        steps = config.steps or scaled_steps(config, [episodes.counts[each] for each in scene_ids])
        super().__init__(world, config, folder, steps)
        self._config = config
        self._validation = self._open_validation()
        policy, provenance = starting_policy(config, episodes.categories)
        backend = stack.enter_context(closing(open_backend(config.sim, str(world.device), episodes.up)))
        self._provenance = replace(
            provenance,
            scenes=sorted({*provenance.scenes, *(scene_name(episodes.scene_path(each)) for each in scene_ids)}),
            dataset_versions=dataset_versions(episodes),
            simulator=f"{backend.name} {backend.version}",
        )
        policy.to(world.device)
        policy.encoder_dtype = choose_precision(world.device, config.precision)
        compile_backbones(policy.backbones, world.device, config.compile)
        learner = policy_learner(policy, config, world)
        self.setup = Setup(config, world, backend, policy, learner, episodes, scene_ids, steps, self.timer)

        if self.saved:
            policy.load_state_dict(self.saved["model"])
            learner.optimiser.load_state_dict(self.saved["optimiser"])
        self.method: Method = (
            Cloning(self.setup, self.counters.updates, self.saved.get("method", {}))
            if config.method == "bc"
            else Reinforcement(self.setup, self.counters.updates)
        )

    def learn(self) -> tuple[int, dict[str, float]]:
        updates, done = self.counters.updates, self.share_done
        self.setup.learner.set_rates(lambda group, base: learning_rate(self._config, group, base, updates, done))
        outcome = self.method.update(updates, self.counters.steps)
        self.setup.policy.normaliser.refresh(self.world.sum)
        return outcome

    def review(self, steps_before: int) -> dict[str, float]:
        every, steps = self._config.validation.every or math.ceil(self.steps / 20), self.counters.steps
        is_due = steps >= self.steps or steps // every > steps_before // every
        return self._validate(self._validation) if self._validation and is_due else {}

    def state(self) -> dict[str, Any]:
        return {
            "model": self.setup.policy.state_dict(),
            "optimiser": self.setup.learner.optimiser.state_dict(),
            "method": self.method.state(),
        }

    def finish(self) -> None:
        if not self._validation:
            self._save_policy(self._provenance.chosen_on)

    def _open_validation(self) -> EpisodeSet | None:
        config = self._config
        if config.validation.every == 0:
            return None
        if config.val_episodes is None:
            raise OvrlError(
                f"no validation split goes with {config.episodes}; give --val_episodes or --validation.every 0."
            )
        return open_split(config.val_episodes, config.task, config.scenes, extra=False)

    def _validate(self, episodes: EpisodeSet) -> dict[str, float]:
        """Score the policy, and keep it if it is the best so far."""
        setup, world, size = self.setup, self.world, len(self.setup.environments)
        chosen = choose_episodes(episodes, self._config.validation.episodes)
        everything = [(scene, episode) for scene, each in chosen.items() for episode in each]
        own = [everything[index] for index in world.share(len(everything))]
        agent, rules = PolicyAgent(setup.policy, size), setup.policy.spec.rules
        rows = list(play(agent, rules, setup.backend, own, size, self._config.seed, skipped=[]))
        sums = [len(rows), *(sum(row[name] for row in rows) for name in ("success", "spl"))]
        count, success, spl = world.sum(torch.tensor(sums, dtype=torch.float64)).tolist()
        score = (success if self._config.task == "imagenav" else spl) / max(count, 1)
        if score >= self.counters.best_score:
            self.counters.best_score = score
            self._save_policy(sorted({*self._provenance.chosen_on, *map(scene_name, chosen)}))
            self.checkpoint()  # or a resumed run would not know the score that the policy file has to beat
        return {"val_success": success / max(count, 1), "val_spl": spl / max(count, 1)}

    def _save_policy(self, chosen_on: list[str]) -> None:
        if self.world.is_main:
            steps = self._provenance.steps + self.counters.steps
            save_policy(
                self.folder / POLICY_FILE,
                self.setup.policy,
                replace(self._provenance, chosen_on=chosen_on, steps=steps),
            )


def scaled_steps(config: FinetuneConfig, episodes_per_scene: list[int]) -> int:
    if config.method == "bc":
        limit = config.cloning.demonstrations or max(episodes_per_scene)
        return min(STEPS_PER_DEMONSTRATION * sum(min(count, limit) for count in episodes_per_scene), MOST_SCALED_STEPS)
    return min(STEPS_PER_SCENE * len(episodes_per_scene), MOST_SCALED_STEPS)

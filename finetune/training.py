"""The loop around both methods: updates, logs, validation, checkpoints and the policy file."""

import math
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ovrl.errors import OvrlError
from ovrl.files import content_hash
from ovrl.models.encoder import ENCODER_FILE
from ovrl.models.policy import Policy
from ovrl.models.policy_file import POLICY_FILE, save_policy
from ovrl.runs.folders import is_finished, open_run, run_folder
from ovrl.runs.metrics import MetricsLog, PhaseTimer
from ovrl.runs.progress import Progress
from ovrl.scenes.datasets import scene_name
from ovrl.sim.backend import open_backend
from ovrl.tasks.episodes import EpisodeSet
from ovrl.training.checkpoints import diverged, load_checkpoint, save_checkpoint
from ovrl.training.devices import choose_precision, should_compile
from ovrl.training.learner import Learner
from ovrl.training.preemption import Watch
from ovrl.training.processes import World

from .assembly import learning_rate, parameter_groups, starting_policy
from .cloning import Cloning
from .config import FinetuneConfig
from .evaluation.playing import PolicyAgent, choose_episodes, play
from .method import Method, Setup
from .reinforcement import Reinforcement
from .splits import dataset_versions, open_split

SHOWN = {"loss": "loss", "frequency_loss": "by action frequencies", "episode_success": "success", "episode_spl": "SPL"}
SMOOTHING = 0.8
STEPS_PER_SCENE, STEPS_PER_DEMONSTRATION, MOST_SCALED_STEPS = 7_000_000, 5_000, 500_000_000


@dataclass
class Counters:
    updates: int = 0
    steps: int = 0
    best_score: float = -1.0


def train(world: World, config: FinetuneConfig, name: str) -> None:
    folder, batch = run_folder("finetune", config, name), config.batch
    if batch.environments // world.size < batch.minibatches:
        raise OvrlError(f"{batch.environments} environments are too few for {world.size} devices; use fewer devices.")
    assert config.episodes is not None
    episodes = open_split(config.episodes, "demonstrations" if config.method == "bc" else config.task, config.scenes)
    start = config.run or Path(str(config.encoder))
    weights = start / (POLICY_FILE if config.run else ENCODER_FILE) if start.is_dir() else start
    inputs = {"episodes": episodes.digest} | ({"starting weights": content_hash(weights)} if weights.is_file() else {})
    with ExitStack() as stack:
        run = stack.enter_context(open_run("finetune", config, name, inputs)) if world.is_main else None
        world.barrier()
        if not is_finished(folder):
            Training(world, config, episodes, folder, stack).run()
            if run:
                run.finish()
    if run:
        print(f"policy: {folder / POLICY_FILE}")


class Training:
    def __init__(
        self, world: World, config: FinetuneConfig, episodes: EpisodeSet, folder: Path, stack: ExitStack
    ) -> None:
        self._world, self._config, self._folder, self._stack = world, config, folder, stack
        self._validation = self._open_validation()
        scene_ids = list(episodes.counts)[: config.max_scenes]
        self._steps = config.steps or scaled_steps(config, [episodes.counts[each] for each in scene_ids])
        policy, provenance = starting_policy(config, episodes.categories)
        backend = stack.enter_context(closing(open_backend(config.sim, str(world.device), episodes.up)))
        self._provenance = replace(
            provenance,
            scenes=sorted({*provenance.scenes, *(scene_name(episodes.scene_path(each)) for each in scene_ids)}),
            dataset_versions=dataset_versions(episodes),
            simulator=f"{backend.name} {backend.version}",
        )
        _prepare(policy, world.device, config)
        learner = Learner(policy, parameter_groups(policy, config), world, config.batch, config.optimiser)
        self.setup = Setup(config, world, backend, policy, learner, episodes, scene_ids, self._steps, PhaseTimer())

        saved = load_checkpoint(folder) or {}
        self.counters = Counters(**saved.get("counters", {}))
        if saved:
            policy.load_state_dict(saved["model"])
            learner.optimiser.load_state_dict(saved["optimiser"])
        self.method: Method = (
            Cloning(self.setup, self.counters.updates, saved.get("method", {}))
            if config.method == "bc"
            else Reinforcement(self.setup, self.counters.updates)
        )

    def run(self) -> None:
        config, counters, world = self._config, self.counters, self._world
        log = MetricsLog(self._folder, counters.steps, config.wandb) if world.is_main else None
        if log:
            self._stack.callback(log.close)
        progress = Progress(f"finetune {config.task}", self._steps, "steps", counters.steps, quiet=not world.is_main)
        shown: dict[str, float] = {}
        every = config.validation.every or math.ceil(self._steps / 20)
        with progress, Watch(world, config.checkpoint_minutes) as watch:
            while counters.steps < self._steps:
                before = counters.steps
                figures = self.update()
                if self._validation and (counters.steps >= self._steps or counters.steps // every > before // every):
                    figures |= self._validate(self._validation)
                if log:
                    log.log(counters.steps, figures)
                for name in SHOWN.keys() & figures.keys():
                    shown[name] = SMOOTHING * shown.get(name, figures[name]) + (1 - SMOOTHING) * figures[name]
                note = ", ".join(f"{label} {shown[name]:.3f}" for name, label in SHOWN.items() if name in shown)
                progress.advance(min(counters.steps, self._steps) - before, note)
                watch.checkpoint_if_due(self._checkpoint)
        self._checkpoint()
        if not self._validation:
            self._save_policy(self._provenance.chosen_on)

    def update(self) -> dict[str, float]:
        setup, counters, started = self.setup, self.counters, time.perf_counter()
        done = counters.steps / self._steps
        setup.learner.set_rates(lambda group, base: learning_rate(self._config, group, base, counters.updates, done))
        steps, figures = self.method.update(counters.updates, counters.steps)
        if not math.isfinite(figures["loss"] + figures["grad_norm"]):
            raise diverged(self._folder, "the loss")
        setup.policy.normaliser.refresh(self._world.sum)
        counters.updates, counters.steps = counters.updates + 1, counters.steps + steps
        return figures | setup.timer.take() | {"steps_per_second": steps / (time.perf_counter() - started)}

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
        setup, world, size = self.setup, self._world, len(self.setup.environments)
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
            self._checkpoint()  # or a resumed run would not know the score that the policy file has to beat
        return {"val_success": success / max(count, 1), "val_spl": spl / max(count, 1)}

    def _save_policy(self, chosen_on: list[str]) -> None:
        if self._world.is_main:
            steps = self._provenance.steps + self.counters.steps
            save_policy(
                self._folder / POLICY_FILE,
                self.setup.policy,
                replace(self._provenance, chosen_on=chosen_on, steps=steps),
            )

    def _checkpoint(self) -> None:
        state = {
            "model": self.setup.policy.state_dict(),
            "optimiser": self.setup.learner.optimiser.state_dict(),
            "counters": vars(self.counters),
            "method": self.method.state(),
        }
        if self._world.is_main:
            save_checkpoint(self._folder, state)


def scaled_steps(config: FinetuneConfig, episodes_per_scene: list[int]) -> int:
    if config.method == "bc":
        limit = config.cloning.demonstrations or max(episodes_per_scene)
        return min(STEPS_PER_DEMONSTRATION * sum(min(count, limit) for count in episodes_per_scene), MOST_SCALED_STEPS)
    return min(STEPS_PER_SCENE * len(episodes_per_scene), MOST_SCALED_STEPS)


def _prepare(policy: Policy, device: torch.device, config: FinetuneConfig) -> None:
    policy.to(device)
    policy.encoder_dtype = choose_precision(device, config.precision)
    if should_compile(device, config.compile):
        for backbone in policy.backbones:  # block by block: they share one graph, which compiles in seconds
            for block in getattr(backbone.net, "blocks", [backbone]):
                block.compile()

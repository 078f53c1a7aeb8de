"""Scoring an agent and the baselines on a split, scene by scene, so that work is shared out and can resume."""

import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ovrl.errors import OvrlError
from ovrl.files import read_json, write_json
from ovrl.models.detector import DETECTOR
from ovrl.models.policy_file import POLICY_FILE
from ovrl.runs.folders import weights_hash
from ovrl.runs.progress import Progress
from ovrl.scenes.datasets import scene_name
from ovrl.sim.backend import Backend, open_backend
from ovrl.tasks.baselines import BatchAgent, OracleAgent, RandomAgent, StopAgent
from ovrl.tasks.definitions import TASKS, Task
from ovrl.tasks.episodes import Episode, EpisodeSet
from ovrl.tasks.navigation import Navigation, UnreachableGoal
from ovrl.training.loop import run_once
from ovrl.training.processes import World

from ..reports.page import write_report
from ..splits import check_agreement, dataset_versions, open_split
from .config import EvaluateConfig
from .failures import RULES, failure_kind, hacks_reward
from .playing import Row, choose_episodes, play
from .results import REPORT_FILE, print_results, read_results, write_results
from .scores import summarise, summarise_by
from .subjects import Subject, load_subject
from .trajectories import retrace
from .videos import film_examples

PARTS = ".parts"
BASELINES: dict[str, Callable[[int], BatchAgent]] = {
    "oracle": lambda _: OracleAgent(),
    "random": lambda _: RandomAgent(),
    "stop": lambda _: StopAgent(),
}


def evaluate(world: World, config: EvaluateConfig, name: str) -> None:
    assert config.episodes is not None
    episodes = open_split(config.episodes, config.rules, config.scenes, extra=config.difficulty == "extra")
    inputs = {"episodes": episodes.digest} | weights_hash("policy", config.run, POLICY_FILE)
    inputs |= weights_hash("detector", config.labels, DETECTOR.file)
    folder = run_once(world, "evaluate", config, name, inputs, partial(_evaluate, world, config, episodes))
    if world.is_main:
        if (folder / PARTS).exists():
            shutil.rmtree(folder / PARTS)
        print_results(folder, read_results(folder))


def _evaluate(world: World, config: EvaluateConfig, episodes: EpisodeSet, folder: Path, stack: ExitStack) -> None:
    task = TASKS[config.rules]
    sliding = task.body.sliding if config.sliding is None else config.sliding
    task = replace(task, body=replace(task.body, sliding=sliding, sticky_walls=config.sticky_walls))
    backend = stack.enter_context(closing(open_backend(config.sim, str(world.device), episodes.up)))
    subject = load_subject(config.run, config, world, backend) if config.run else Subject(BASELINES[config.agent])
    chosen, unreachable = _playable(episodes, config, task, backend)
    agents = {config.agent: subject.new_agent} | {
        each: BASELINES[each] for each in ("random", "oracle") if config.baselines
    }
    for each, new_agent in agents.items():
        _score(new_agent, task, backend, chosen, folder / PARTS / each, world, config)
    world.barrier()
    if not world.is_main:
        return
    rows = {each: _gather(folder / PARTS / each, len(chosen)) for each in agents}
    own = rows.pop(config.agent)
    results = _results(own, rows, config, episodes, subject, list(chosen)) | {
        "simulator": {"name": backend.name, "version": backend.version},
        "sliding": sliding,
        "sticky_walls": config.sticky_walls,
        "left_out": episodes.dropped | ({"unreachable": unreachable} if unreachable else {}),
        "videos": film_examples(folder, own, chosen, task, backend, config.videos, subject.film),
    }
    write_results(folder, results, own)
    write_report(folder / REPORT_FILE, {folder.name: folder})


def _playable(
    episodes: EpisodeSet, config: EvaluateConfig, task: Task, backend: Backend
) -> tuple[dict[Path, list[Episode]], int]:
    """The episodes to score, all checked before any is played, and the number left out as unreachable."""
    navigation, playable, unreachable = Navigation(task, backend, 1), defaultdict(list), 0
    for scene, chosen in choose_episodes(episodes, config.limit, config.difficulty).items():
        check_agreement(backend.pathfinder(scene, task.body), chosen, scene)
        for episode in chosen:
            try:
                navigation.prepare(episode, scene)
            except UnreachableGoal as error:
                if not config.skip_unreachable:
                    raise OvrlError(f"{str(error).rstrip('.')}, or add --skip_unreachable true.") from error
                unreachable += 1
            else:
                playable[scene].append(episode)
    if not playable:
        raise OvrlError(f"{episodes.path} has no episode that can be played; check --episodes and --difficulty.")
    return dict(playable), unreachable


def _score(
    new_agent: Callable[[int], BatchAgent],
    task: Task,
    backend: Backend,
    chosen: dict[Path, list[Episode]],
    parts: Path,
    world: World,
    config: EvaluateConfig,
) -> None:
    """Write a file of rows for each of this device's scenes that has none yet."""
    own = list(enumerate(chosen))[world.rank :: world.size]
    todo = {scene: parts / f"{index}.json" for index, scene in own if not (parts / f"{index}.json").exists()}
    scenes, rows = {chosen[scene][0].scene_id: scene for scene in todo}, defaultdict(list)
    trials = [(scene, episode) for scene in todo for episode in chosen[scene]]
    size = max(min(config.environments, len(trials)), 1)
    with Progress(f"evaluate {parts.name}", len(trials), "episodes", quiet=not world.is_main) as progress:
        for row in play(new_agent(size), task, backend, trials, size, config.seed):
            scene = scenes[row["scene_id"]]
            rows[scene].append(row)
            if len(rows[scene]) == len(chosen[scene]):
                order = {episode.id: index for index, episode in enumerate(chosen[scene])}
                whole = sorted(rows.pop(scene), key=lambda each: order[each["episode"]])
                if parts.name == config.agent:
                    _explain(whole, scene, chosen[scene], task, backend)
                write_json(todo[scene], whole)
            progress.advance()


def _explain(rows: list[Row], scene: Path, episodes: list[Episode], task: Task, backend: Backend) -> None:
    played = [(scene, episode, row["actions"]) for episode, row in zip(episodes, rows, strict=True)]
    for row, walk in zip(rows, retrace(task, backend, played), strict=True):
        row.update(failure=None if row["success"] else failure_kind(walk), reward_hacking=hacks_reward(walk))


def _gather(parts: Path, scenes: int) -> list[Row]:
    return [row for index in range(scenes) for row in read_json(parts / f"{index}.json")]


def _results(
    rows: list[Row],
    baselines: dict[str, list[Row]],
    config: EvaluateConfig,
    episodes: EpisodeSet,
    subject: Subject,
    scenes: list[Path],
) -> dict[str, Any]:
    names, provenance = set(map(scene_name, scenes)), subject.provenance
    return {
        "task": config.task,
        "agent": config.agent,
        "preset": config.preset,
        "run": config.run and str(config.run.resolve()),
        **subject.notes,
        **summarise(rows),
        "data_hash": episodes.digest,
        "episodes_in_split": len(episodes),
        "generated_episodes": episodes.generated,
        "dataset_versions": dataset_versions(episodes),
        "seen_by_policy": sorted(names.intersection(provenance.scenes)),
        "seen_by_encoder": sorted(names.intersection(provenance.encoder_scenes)),
        "seen_by_detector": sorted(names.intersection(subject.detector_scenes)),
        "chosen_on_this_split": not names.isdisjoint(provenance.chosen_on),
        "failures": {kind: sum(row["failure"] == kind for row in rows) for kind in RULES},
        "reward_hacking": sum(row["reward_hacking"] for row in rows),
        "baselines": {name: summarise(each) for name, each in baselines.items()},
        **{f"by_{key}": summarise_by(key, rows) for key in ("scene", "difficulty", "category")},
    }

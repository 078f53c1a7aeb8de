"""Demonstrations as poses. They are deterministic, so they are replayed once, and frames are rendered on demand.

Shapes: N steps of all demonstrations, D demonstrations, T steps of one.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.sim.backend import Backend, Pathfinder
from ovrl.sim.motion import move
from ovrl.tasks.definitions import Task
from ovrl.tasks.episodes import Episode, EpisodeSet

from .splits import check_agreement

MAX_DRIFT_METRES = 0.5
LEAST_SUCCESS = 0.7
DIVERGED = f"drifted over {MAX_DRIFT_METRES} m from the recorded poses"


@dataclass(frozen=True)
class Replays:
    """21 bytes a step. A pose is the one in which its step's action is chosen."""

    positions_N3: NDArray[np.float32]
    yaws_N: NDArray[np.float32]
    pitches_N: NDArray[np.float32]
    actions_N: NDArray[np.uint8]
    lengths_D: NDArray[np.int64]
    scenes_D: NDArray[np.int64]
    """Indices into the scene ids that were replayed, in rising order."""
    categories_D: NDArray[np.int64]


@dataclass(frozen=True)
class ReplayReport:
    replayed: int
    succeeded: int
    dropped: dict[str, int]

    def __str__(self) -> str:
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items()) or "none"
        share = self.succeeded / max(self.replayed, 1)
        return f"{share:.1%} of {self.replayed:,} demonstrations replay to success; dropped: {dropped}"


def replay_all(
    episodes: EpisodeSet,
    scene_ids: Sequence[str],
    backend: Backend,
    task: Task,
    category_id: Callable[[str], int],
    per_scene: int | None = None,
    scene_done: Callable[[], None] = lambda: None,
) -> tuple[Replays, ReplayReport]:
    columns: list[tuple[NDArray, ...]] = []
    dropped, replayed, succeeded = Counter[str](), 0, 0
    for index, scene_id in enumerate(scene_ids):
        demonstrations, scene = episodes.in_scene(scene_id)[:per_scene], episodes.scene_path(scene_id)
        if plain := [each for each in demonstrations if each.actions is None]:
            raise OvrlError(f"{episodes.path}: episode {plain[0].id} has no reference_replay; give demonstrations.")
        pathfinder = backend.pathfinder(scene, task.body)
        check_agreement(pathfinder, demonstrations, scene)
        steps, lengths_D, success_D, kept_D = _replay_scene(pathfinder, demonstrations, task)
        categories_D = np.array([category_id(each.category or "") for each in demonstrations])
        columns.append((*steps, lengths_D[kept_D], np.full(kept_D.sum(), index), categories_D[kept_D]))
        replayed, succeeded = replayed + len(kept_D), succeeded + int(success_D.sum())
        dropped[DIVERGED] += int((~kept_D).sum())
        scene_done()

    report = ReplayReport(replayed, succeeded, dict(+(dropped + Counter(episodes.dropped))))
    _refuse_if_poor(report, episodes.path)
    return Replays(*map(np.concatenate, zip(*columns, strict=True))), report


def _refuse_if_poor(report: ReplayReport, path: Path) -> None:
    if report.succeeded < LEAST_SUCCESS * report.replayed or report.dropped.get(DIVERGED) == report.replayed:
        raise OvrlError(f"{path}: only {report}; check that the scenes are the version that they were recorded in.")


def _replay_scene(
    pathfinder: Pathfinder, demonstrations: Sequence[Episode], task: Task
) -> tuple[tuple[NDArray, ...], NDArray[np.int64], NDArray[np.bool_], NDArray[np.bool_]]:
    """The kept steps' poses and actions; then each demonstration's length, success and whether it is kept."""
    scripts = [np.asarray(each.actions) for each in demonstrations]
    lengths_D = np.array([len(script) for script in scripts])
    alive_DT = np.arange(lengths_D.max()) < lengths_D[:, None]
    actions_DT = np.zeros(alive_DT.shape, np.uint8)
    actions_DT[alive_DT] = np.concatenate(scripts)
    positions_DT3 = np.zeros((*alive_DT.shape, 3), np.float32)
    yaws_DT, pitches_DT = np.zeros((2, *alive_DT.shape))
    positions_DT3[:, 0] = [each.start_position for each in demonstrations]
    yaws_DT[:, 0] = [each.start_yaw for each in demonstrations]
    for step in range(1, alive_DT.shape[1]):
        rows = np.flatnonzero(alive_DT[:, step])
        before = (array[rows, step - 1] for array in (positions_DT3, yaws_DT, pitches_DT, actions_DT))
        moved = move(pathfinder, *before, task.body.sliding)  # type: ignore[call-arg]
        positions_DT3[rows, step], yaws_DT[rows, step], pitches_DT[rows, step] = moved[:3]

    success_D, kept_D = np.zeros(len(scripts), bool), np.ones(len(scripts), bool)
    goal_sets = {}
    for row, (each, length) in enumerate(zip(demonstrations, lengths_D, strict=True)):
        if (key := each.goals.tobytes()) not in goal_sets:
            goal_sets[key] = pathfinder.goal_set(each.goals)
        success_D[row] = goal_sets[key].distance(positions_DT3[row, length - 1 : length])[0] < task.success_distance
        if each.recorded_positions is not None:  # recorded after each action, where ours are before it
            drift_T2 = (each.recorded_positions[:-1] - positions_DT3[row, 1:length])[:, ::2]
            kept_D[row] = np.linalg.norm(drift_T2, axis=1).max(initial=0) <= MAX_DRIFT_METRES
    kept_DT = alive_DT & kept_D[:, None]
    angles = (angles_DT[kept_DT].astype(np.float32) for angles_DT in (yaws_DT, pitches_DT))
    return (positions_DT3[kept_DT], *angles, actions_DT[kept_DT]), lengths_D, success_D, kept_D

"""Scripted demonstrations in Habitat-Web's format. A scene's searchers step together, so that frames are batched.

Shapes: N searchers, P spots, H x W pixels.
"""

from pathlib import Path

import numpy as np

from ovrl.sim.backend import Action, Backend
from ovrl.sim.motion import move
from ovrl.tasks.definitions import OBJECTNAV
from ovrl.tasks.episode_records import MAX_REPLAY_LENGTH, yaw_of

from .objectnav import GoalObject, objectnav_episodes, view_points
from .places import Places, Record, rotation, rounded
from .searcher import Approach, Searcher, Sight
from .survey import CAMERA, Survey

BATCH = 128
SPARE_ROUNDS = 4
SAFE_DISTANCE = 0.9 * OBJECTNAV.success_distance


class Demonstrator:
    def __init__(self, backend: Backend, scene: Path, places: Places, objects: dict[str, list[GoalObject]]) -> None:
        self._backend, self._scene, self._places, self._objects = backend, scene, places, objects
        self._pathfinder = places.floor.pathfinder
        self._survey = Survey(places)
        self._approaches = {
            category: [Approach.plan(goal, self._survey) for goal in goals] for category, goals in objects.items()
        }
        self._goal_sets = {name: self._pathfinder.goal_set(view_points(goals)) for name, goals in objects.items()}

    def demonstrate(self, count: int, rng: np.random.Generator) -> tuple[list[Record], int]:
        """Up to `count` successful demonstrations, and the number of searches that failed and were replaced."""
        records: list[Record] = []
        failures = 0
        for _ in range(count // BATCH + 1 + SPARE_ROUNDS):
            if len(records) == count:
                break
            episodes = objectnav_episodes(self._places, self._objects, min(BATCH, count - len(records)), rng)
            successes = self._play(episodes, rng) if episodes else []
            records += successes
            failures += len(episodes) - len(successes)
        return records, failures

    def _play(self, episodes: list[Record], rng: np.random.Generator) -> list[Record]:
        positions_N3 = np.array([episode["start_position"] for episode in episodes], np.float32)
        yaws_N = np.array([yaw_of(episode["start_rotation"]) for episode in episodes])
        collided_N = np.zeros(len(episodes), bool)
        searchers = [
            Searcher(self._places.floor, self._survey, self._approaches[episode["object_category"]], height, own_rng)
            for episode, height, own_rng in zip(episodes, positions_N3[:, 1], rng.spawn(len(episodes)), strict=True)
        ]
        replays = [
            [_step(Action.STOP, each["start_position"], yaw)] for each, yaw in zip(episodes, yaws_N, strict=True)
        ]
        playing, stopped = np.arange(len(episodes)), []
        for _ in range(MAX_REPLAY_LENGTH - 1):
            sights = self._look(positions_N3[playing], yaws_N[playing], collided_N[playing])
            choices = [searchers[index].act(sight) for index, sight in zip(playing, sights, strict=True)]
            actions = np.array([choice or Action.STOP for choice in choices])
            moved = move(
                self._pathfinder, positions_N3[playing], yaws_N[playing], np.zeros(len(playing)), actions, False
            )
            positions_N3[playing], yaws_N[playing], collided_N[playing] = moved.positions, moved.yaws, moved.collided
            for index, choice, position in zip(playing, choices, rounded(moved.positions).tolist(), strict=True):
                if choice is not None:
                    replays[index].append(_step(choice, position, yaws_N[index]))
                if choice is Action.STOP:
                    stopped.append(index)
            if not len(playing := playing[actions != Action.STOP]):
                break
        return [
            episodes[index] | {"info": episodes[index]["info"] | {"scripted": True}, "reference_replay": replays[index]}
            for index in sorted(stopped)
            if self._goal_sets[episodes[index]["object_category"]].distance(positions_N3[[index]])[0] < SAFE_DISTANCE
        ]

    def _look(self, positions_N3: np.ndarray, yaws_N: np.ndarray, collided_N: np.ndarray) -> list[Sight]:
        eyes_N3 = positions_N3 + np.array([0, OBJECTNAV.body.eye_height, 0], np.float32)
        frames = self._backend.render(
            [self._scene] * len(yaws_N), eyes_N3, yaws_N, None, CAMERA, depth=True, semantic=True
        )
        assert frames.depth is not None and frames.semantic is not None
        distances_NP, across_NP = self._survey.look(positions_N3, yaws_N, frames.depth.cpu().numpy())
        instances_NHW = frames.semantic.cpu().numpy()
        return list(
            map(Sight, positions_N3, yaws_N.tolist(), collided_N.tolist(), instances_NHW, distances_NP, across_NP)
        )


def _step(action: Action, position: list[float], yaw: float) -> Record:
    return {"action": action.name, "agent_state": {"position": position, "rotation": rotation(yaw)}}

"""Films of scored episodes: the agent's view, its goal, and the map with its path and the shortest one.

Shapes: T poses, the start included.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ovrl.pictures import save_video
from ovrl.sim.backend import Backend, Camera
from ovrl.sim.topdown import BACKGROUND, TopDownMap, floor_heights, nearest_floor
from ovrl.tasks.definitions import Task
from ovrl.tasks.episodes import Episode
from ovrl.tasks.navigation import Navigation, Trial

from .playing import Row

HEIGHT, CAPTION = 240, 24
MOST_FRAMES = 160
"""A longer episode is filmed every few steps."""
AGENT, SHORTEST, GOAL = "#2563eb", "#16a34a", "#dc2626"


@dataclass(frozen=True)
class Trajectory:
    trial: Trial
    positions_T3: NDArray[np.floating]
    yaws_T: NDArray[np.floating]
    pitches_T: NDArray[np.floating]
    distances_T: NDArray[np.floating]
    collided_T: NDArray[np.bool_]


def retrace(navigation: Navigation, scene: Path, episode: Episode, actions: str) -> Trajectory:
    """Play a row's actions again, in the first slot."""
    trial, slot = navigation.prepare(episode, scene), navigation.slots[:1]
    navigation.begin(0, trial)
    state = navigation.positions, navigation.yaws, navigation.pitches, navigation.distances, navigation.collided
    poses = [[array[0].copy() for array in state]]
    for action in actions:
        navigation.step(slot, np.array([int(action)]))
        poses.append([array[0].copy() for array in state])
    return Trajectory(trial, *map(np.array, zip(*poses, strict=True)))


def film_examples(
    folder: Path, rows: list[Row], episodes: dict[Path, list[Episode]], task: Task, backend: Backend, count: int
) -> list[dict[str, Any]]:
    """Film successes and failures in turn, spread over the split. Returns each film's file and episode."""
    known = {(each.scene_id, each.id): (scene, each) for scene, listed in episodes.items() for each in listed}
    outcomes = ([row for row in rows if row["success"] == success] for success in (True, False))
    spread = (outcome[:: max(2 * len(outcome) // max(count, 1), 1)] for outcome in outcomes)
    chosen = [row for pair in zip_longest(*spread) for row in pair if row][:count]
    navigation, films = Navigation(task, backend, 1), []
    for index, row in enumerate(chosen):
        trajectory = retrace(navigation, *known[row["scene_id"], row["episode"]], row["actions"])
        file = f"videos/{index:02}-{'success' if row['success'] else 'failure'}.mp4"
        save_video(folder / file, _frames(trajectory, task, backend, row["success"]))
        films.append({"file": file, **{key: row[key] for key in ("scene", "episode", "success")}})
    return films


def _frames(trajectory: Trajectory, task: Task, backend: Backend, success: bool) -> Iterator[Image.Image]:
    trial, positions_T3 = trajectory.trial, trajectory.positions_T3
    camera = Camera(HEIGHT * task.camera.width // task.camera.height, HEIGHT, task.camera.hfov)
    last = len(positions_T3) - 1
    shown = [*range(0, last, last // MOST_FRAMES + 1), last]
    pose = task.eyes(positions_T3[shown]), trajectory.yaws_T[shown], trajectory.pitches_T[shown]
    views = backend.render([trial.scene] * len(shown), *pose, camera).rgb.cpu().numpy()
    panels = []
    if task.name == "imagenav":
        goal = backend.render([trial.scene], task.eyes(trial.episode.goals), [trial.goal_yaw], None, camera)
        panels.append(Image.fromarray(goal.rgb[0].cpu().numpy()))
    floors, font = _maps(trial), ImageFont.load_default(15)
    goal_name = trial.episode.category or "the picture in the middle"

    for step, view in zip(shown, views, strict=True):
        floor = nearest_floor(floors, positions_T3[step, 1])
        plan = floor.image.copy()
        yaw = trajectory.yaws_T[step]
        nose_3 = positions_T3[step] - 9 / floor.pixels_per_metre * np.array([np.sin(yaw), 0, np.cos(yaw)])
        floor.draw_path(np.vstack([positions_T3[: step + 1], nose_3]), AGENT, on=plan)
        floor.draw_points(positions_T3[step], AGENT, 4, on=plan)
        frame = Image.new("RGB", (camera.width * (1 + len(panels)) + HEIGHT, HEIGHT + CAPTION), BACKGROUND)
        for index, panel in enumerate([Image.fromarray(view), *panels]):
            frame.paste(panel, (index * camera.width, 0))
        frame.paste(plan, (frame.width - (HEIGHT + plan.width) // 2, (HEIGHT - plan.height) // 2))
        outcome = ("   success" if success else "   failure") if step == last else ""
        caption = f"find: {goal_name}   step {step}   {trajectory.distances_T[step]:.1f} m to go{outcome}"
        ImageDraw.Draw(frame).text((6, HEIGHT + 3), caption, font=font)
        yield from [frame] * (8 if step == last else 1)


def _maps(trial: Trial) -> list[TopDownMap]:
    start_3, goals_G3 = trial.episode.start_position, trial.episode.goals
    nearest_3 = goals_G3[trial.pathfinder.distance(np.tile(start_3, (len(goals_G3), 1)), goals_G3).argmin()]
    shortest = trial.pathfinder.path(start_3, nearest_3)
    floors = [TopDownMap(trial.pathfinder, height, HEIGHT) for height in floor_heights(trial.pathfinder)]
    for floor in floors:
        here = [goal_3 for goal_3 in goals_G3 if nearest_floor(floors, goal_3[1]) is floor]
        floor.draw_points(here, GOAL, 5 if len(goals_G3) == 1 else 1)
        if shortest is not None:
            floor.draw_path(shortest, SHORTEST)
    return floors

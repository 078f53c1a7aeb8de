"""Films of scored episodes: the agent's view, its goal, and the map with its path and the shortest one."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ovrl.pictures import save_video
from ovrl.sim.backend import Backend
from ovrl.sim.topdown import BACKGROUND, TopDownMap, floor_heights, nearest_floor
from ovrl.tasks.definitions import Task
from ovrl.tasks.episodes import Episode

from .playing import Row
from .trajectories import Trajectory, retrace

HEIGHT, CAPTION = 240, 24
MOST_FRAMES = 160
"""A longer episode is filmed every few steps."""
AGENT, SHORTEST, GOAL = "#2563eb", "#16a34a", "#dc2626"

Filmer = Callable[[Trajectory, Row], Iterator[Image.Image]]


def film_examples(
    folder: Path,
    rows: list[Row],
    episodes: dict[Path, list[Episode]],
    task: Task,
    backend: Backend,
    count: int,
    film: Filmer,
) -> list[dict[str, Any]]:
    """Film successes and failures in turn, spread over the split. Returns each film's file and episode."""
    known = {(each.scene_id, each.id): (scene, each) for scene, listed in episodes.items() for each in listed}
    outcomes = ([row for row in rows if row["success"] == success] for success in (True, False))
    spread = (outcome[:: max(2 * len(outcome) // max(count, 1), 1)] for outcome in outcomes)
    chosen = [row for pair in zip_longest(*spread) for row in pair if row][:count]
    walks = retrace(task, backend, [(*known[row["scene_id"], row["episode"]], row["actions"]) for row in chosen])
    films = []
    for index, (row, walk) in enumerate(zip(chosen, walks, strict=True)):
        file = f"videos/{index:02}-{'success' if row['success'] else 'failure'}.mp4"
        save_video(folder / file, film(walk, row))
        films.append({"file": file, **{key: row[key] for key in ("scene", "episode", "failure")}})
    return films


def filmed_steps(walk: Trajectory) -> list[int]:
    last = len(walk.actions)
    return [*range(0, last, last // MOST_FRAMES + 1), last]


def captioned(
    panels: Sequence[Image.Image], walk: Trajectory, row: Row, step: int, note: str = ""
) -> list[Image.Image]:
    """A step's frames: its panels side by side, each at least a square. The last step is held."""
    widths, is_last = [max(panel.width, HEIGHT) for panel in panels], step == len(walk.actions)
    frame = Image.new("RGB", (sum(widths), HEIGHT + CAPTION), BACKGROUND)
    for panel, width, right in zip(panels, widths, accumulate(widths), strict=True):
        frame.paste(panel, (right - (width + panel.width) // 2, (HEIGHT - panel.height) // 2))
    goal, outcome = walk.trial.episode.category or "the picture in the middle", row["failure"] or "success"
    caption = f"find: {goal}   step {step}   {walk.distances_T[step]:.1f} m to go   {outcome if is_last else note}"
    ImageDraw.Draw(frame).text((6, HEIGHT + 3), caption, font=ImageFont.load_default(15))
    return [frame] * (8 if is_last else 1)


def film(walk: Trajectory, row: Row) -> Iterator[Image.Image]:
    positions_T3, shown, floors = walk.positions_T3, filmed_steps(walk), _maps(walk)
    goals = [Image.fromarray(walk.goal_view(HEIGHT))] if walk.task.name == "imagenav" else []
    for step, view in zip(shown, walk.views(shown, HEIGHT).rgb.cpu().numpy(), strict=True):
        floor = nearest_floor(floors, positions_T3[step, 1])
        plan, yaw = floor.image.copy(), walk.yaws_T[step]
        nose_3 = positions_T3[step] - 9 / floor.pixels_per_metre * np.array([np.sin(yaw), 0, np.cos(yaw)])
        floor.draw_path(np.vstack([positions_T3[: step + 1], nose_3]), AGENT, on=plan)
        floor.draw_points(positions_T3[step], AGENT, 4, on=plan)
        yield from captioned([Image.fromarray(view), *goals, plan], walk, row, step)


def _maps(walk: Trajectory) -> list[TopDownMap]:
    pathfinder, goals_G3, shortest = walk.trial.pathfinder, walk.trial.episode.goals, walk.shortest_path(0)
    floors = [TopDownMap(pathfinder, height, HEIGHT) for height in floor_heights(pathfinder)]
    for floor in floors:
        here = [goal_3 for goal_3 in goals_G3 if nearest_floor(floors, goal_3[1]) is floor]
        floor.draw_points(here, GOAL, 5 if len(goals_G3) == 1 else 1)
        if shortest is not None:
            floor.draw_path(shortest, SHORTEST)
    return floors

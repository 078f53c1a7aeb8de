"""One episode file's records, checked and turned into compact episodes.

Shapes: G goals or view points, T actions.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from ovrl.errors import OvrlError
from ovrl.sim.backend import Action
from ovrl.tasks.episode_files import normal_scene_id

MAX_REPLAY_LENGTH = 500
"""With the placeholder. The authors drop longer demonstrations."""
MAX_COORDINATE_METRES = 1e5
MAX_TILT = 0.02
GIBSON_CATEGORIES = {"couch": "sofa", "tv": "tv_monitor", "potted plant": "plant"}
ACTION_IDS = {action.name: action.value for action in Action}

EXTRA = "extra difficulty"
TOO_LONG = f"over {MAX_REPLAY_LENGTH} steps"
UNKNOWN_ACTION = "unknown action"
NO_VIEW_POINTS = "no view points"


@dataclass(frozen=True, slots=True, eq=False)
class Episode:
    """Its arrays are shared, so copy one before changing it."""

    id: int | str
    """As stored, except in ObjectNav: there stored ids repeat, so it is the place in the file, as in habitat-lab."""
    scene_id: str
    start_position: NDArray[np.float32]
    """[3]"""
    start_yaw: float
    goals: NDArray[np.float32]
    """[G, 3]: the goal, or the view points of every instance of the category."""
    category: str | None = None
    difficulty: str | None = None
    geodesic_distance: float | None = None
    actions: NDArray[np.uint8] | None = None
    """[T]: a demonstration without its placeholder, ending in its only STOP."""
    recorded_positions: NDArray[np.float32] | None = None
    """[T, 3], after each action."""

    @property
    def goal_yaw(self) -> float:
        """The goal image's heading in evaluation."""
        return goal_heading(self.id)


@lru_cache(1 << 16)
def goal_heading(episode_id: int | str) -> float:
    """Habitat's draw for an integer id. Its draw for a string changes with each process; ours does not."""
    if isinstance(episode_id, int) or (episode_id.isdecimal() and len(episode_id) < 20):
        seed = abs(hash(int(episode_id))) % 2**32
    else:
        seed = xxhash.xxh32_intdigest(ascii(episode_id).encode())
    return float(np.random.RandomState(seed).uniform(0, 2 * math.pi))


@dataclass
class FileEpisodes:
    episodes: list[Episode] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    """A line for each episode that was dropped for a flaw of its own."""


class _FieldError(Exception):
    """What is wrong with a record."""


class _UnusableError(Exception):
    """Why a well-formed record is left out and, if it is at fault, the detail."""


def categories_in(path: Path, document: dict[str, Any]) -> dict[str, int]:
    categories = document.get("category_to_task_category_id") or {}
    if not isinstance(categories, dict) or not all(type(each) is int and each >= 0 for each in categories.values()):
        raise OvrlError(f"{path}: category_to_task_category_id must map names to whole numbers; repair it.")
    return categories


def parse_episodes(path: Path, document: dict[str, Any], categories: dict[str, int], extra: bool) -> FileEpisodes:
    if categories_in(path, document) not in ({}, categories):
        raise OvrlError(f"{path} numbers its categories unlike the rest of its split; keep the datasets apart.")
    if any(isinstance(record, dict) and "goal_image_id" in record for record in document["episodes"][:1]):
        raise OvrlError(
            f"{path} is for Instance ImageNav, a task that ovrl lacks; give ImageNav or ObjectNav episodes."
        )
    parser, parsed = _Parser(document, categories, extra), FileEpisodes()
    for place, record in enumerate(document["episodes"]):
        try:
            parsed.episodes.append(parser.episode(place, record))
        except _UnusableError as unusable:
            reason, *detail = unusable.args
            parsed.dropped[reason] += 1
            if detail:
                parsed.faults.append(f"{_name(place, record)} is left out: {reason} {detail[0]}")
        except _FieldError as error:
            raise OvrlError(f"{path}: {_name(place, record)} {error}; repair the file or fetch it again.") from error
    return parsed


def _name(place: int, record: Any) -> str:
    stored = record.get("episode_id") if isinstance(record, dict) else None
    return f"record {place}" if stored is None else f"episode {stored!r:.80} (record {place})"


def _get(record: Any, key: str, *kinds: type) -> Any:
    """A field of one of these kinds. It is optional if NoneType is among them."""
    if not isinstance(record, dict):
        raise _FieldError(f"has {record!r:.40} in place of an object with `{key}`")
    if type(value := record.get(key)) not in kinds:
        raise _FieldError(f"has no `{key}`" if value is None else f"has `{key}` {value!r:.40}, of the wrong type")
    return value


def _numbers(record: Any, key: str, count: int) -> list[float]:
    values = _get(record, key, list)
    if len(values) != count or not all(type(v) in (float, int) and abs(v) < MAX_COORDINATE_METRES for v in values):
        raise _FieldError(f"has `{key}` {values!r:.80}, not {count} numbers under {MAX_COORDINATE_METRES:,.0f} in size")
    return values


def _yaw(record: dict[str, Any]) -> float:
    x, y, z, w = rotation = _numbers(record, "start_rotation", 4)
    if not math.hypot(x, z) < MAX_TILT * math.hypot(y, w):
        raise _FieldError(f"has `start_rotation` {rotation}, which is not a turn about +Y written as [x, y, z, w]")
    return yaw_of(rotation)


def yaw_of(rotation: list[float]) -> float:
    """The angle in [-pi, pi] of a level [x, y, z, w] quaternion."""
    return math.remainder(2 * math.atan2(rotation[1], rotation[3]), 2 * math.pi)


def _positions(records: list[Any]) -> NDArray[np.float32]:
    return np.array([_numbers(record, "position", 3) for record in records], np.float32).reshape(-1, 3)


class _Parser:
    def __init__(self, document: dict[str, Any], categories: dict[str, int], extra: bool) -> None:
        self._document, self._categories, self._extra = document, categories, extra
        self._view_points: dict[str, NDArray[np.float32]] = {}
        self._scene_id = lru_cache(None)(normal_scene_id)  # also makes a scene's episodes share one string

    def episode(self, place: int, record: Any) -> Episode:
        identity = _get(record, "episode_id", int, str)
        scene_id = self._scene_id(_get(record, "scene_id", str))
        start_position, start_yaw = np.array(_numbers(record, "start_position", 3), np.float32), _yaw(record)
        info = _get(record, "info", dict, NoneType) or {}
        difficulty = _get(info, "difficulty", str, NoneType)
        distance = _get(info, "geodesic_distance", float, int, NoneType)
        distance = float(distance) if distance is not None and 0 <= distance < MAX_COORDINATE_METRES else None
        goals = _get(record, "goals", list, NoneType) or []
        category = _get(record, "object_category", str, NoneType)
        if not category and not goals:
            raise _FieldError("has neither `goals` nor an `object_category`")
        category = category or _get(goals[0], "object_category", str, NoneType)
        if category is None:
            goals_G3 = _positions(goals[:1])  # Habitat's sensors know only the first
        else:
            goals_G3, category = self._object_goals(scene_id, category, goals), self._known(category, record)
        if difficulty == "extra" and not self._extra:
            raise _UnusableError(EXTRA)
        actions_T, recorded_T3 = _demonstration(_get(record, "reference_replay", list, NoneType))
        if category is not None and actions_T is None:
            identity = str(place)
        return Episode(
            identity, scene_id, start_position, start_yaw, goals_G3, category, difficulty, distance, actions_T,
            recorded_T3,
        )  # fmt: skip

    def _known(self, category: str, record: dict[str, Any]) -> str:
        if record.get("scene_dataset") == "gibson":
            category = GIBSON_CATEGORIES.get(category, category)
        if category not in self._categories:
            raise _FieldError(f"seeks {category!r:.40}, which is not in category_to_task_category_id")
        return category

    def _object_goals(self, scene_id: str, category: str, inline: list[Any]) -> NDArray[np.float32]:
        key = f"{scene_id.rpartition('/')[2]}_{category}"
        if key not in self._view_points:
            listed = _get(self._document, "goals_by_category", dict, NoneType) or {}
            if key not in listed and not inline:
                raise _FieldError(f"has no goals: goals_by_category lacks {key!r:.120}")
            goals = _get(listed, key, list) if key in listed else inline
            views = [view for goal in goals for view in _get(goal, "view_points", list, NoneType) or []]
            self._view_points[key] = _positions([_get(view, "agent_state", dict) for view in views])
        if not len(self._view_points[key]):
            raise _UnusableError(NO_VIEW_POINTS, f"for {category!r:.40}")
        return self._view_points[key]


def _demonstration(replay: list[Any] | None) -> tuple[NDArray[np.uint8] | None, NDArray[np.float32] | None]:
    """Element 0 is never played. Play ends at the first STOP, or with one added past the last element."""
    if not replay:
        return None, None
    if len(replay) > MAX_REPLAY_LENGTH:
        raise _UnusableError(TOO_LONG)
    actions, states = [], []
    for number, step in enumerate(replay[1:], 1):
        name = _get(step, "action", str, int, NoneType)
        if name not in ACTION_IDS:
            raise _UnusableError(UNKNOWN_ACTION, f"{name!r:.40} at step {number}")
        if name == "STOP":
            break
        actions.append(ACTION_IDS[name])
        states.append(_get(step, "agent_state", dict, NoneType))
    actions_T = np.array([*actions, Action.STOP], np.uint8)
    if not states or not all(state and state.get("position") for state in states):
        return actions_T, None
    return actions_T, _positions([*states, states[-1]])

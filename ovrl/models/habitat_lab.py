"""A policy as a habitat-lab agent. Importing this needs habitat-lab."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import habitat

from ovrl.models.agent import load_agent


class HabitatLabAgent(habitat.Agent):
    """Reads the `rgb` sensor, and `imagegoal` or else `objectgoal`, `gps` and `compass`."""

    def __init__(self, path: Path | str, device: str = "cpu", seed: int = 0) -> None:
        self._agent, self._seed, self._is_new = load_agent(path, device), seed, True

    def reset(self) -> None:
        self._is_new = True  # the goal comes only with the first observation

    def act(self, observations: Mapping[str, Any]) -> dict[str, int]:
        spec = self._agent.spec
        if self._is_new:
            goal = (
                observations["imagegoal"] if spec.task == "imagenav" else spec.categories[observations["objectgoal"][0]]
            )
            self._agent.reset(goal, self._seed)
            self._seed, self._is_new = self._seed + 1, False
        return {
            "action": int(self._agent.act(observations["rgb"], observations.get("gps"), observations.get("compass")))
        }

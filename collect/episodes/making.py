"""Everything for one scene: what a worker process does."""

import gzip
from contextlib import closing
from pathlib import Path

import numpy as np
import orjson
import xxhash

from ovrl.scenes.categories import CATEGORIES
from ovrl.scenes.semantics import has_semantics
from ovrl.sim.backend import IMAGENAV_BODY, OBJECTNAV_BODY, Backend, open_backend

from .config import EpisodesConfig
from .demonstrations import Demonstrator
from .imagenav import BANDS, bands_of, imagenav_episodes
from .layout import CATEGORY_TABLES, Job, Part, SceneEpisodes
from .objectnav import find_goal_objects, objectnav_episodes
from .places import Places, Record


def make_scene_episodes(job: Job, config: EpisodesConfig) -> SceneEpisodes:
    with closing(open_backend(config.sim, config.device, config.up)) as backend:
        maker = _Maker(backend, job, config)
        maker.add_imagenav()
        maker.add_objectnav()
    return maker.made


class _Maker:
    def __init__(self, backend: Backend, job: Job, config: EpisodesConfig) -> None:
        self._backend, self._job, self._config = backend, job, config
        self._scene: Path = job.scene.path
        self.made = SceneEpisodes()

    def add_imagenav(self) -> None:
        if not (wanted := self._wanted("imagenav")):
            return
        places = Places(self._backend, self._scene, IMAGENAV_BODY)
        for part, count in wanted.items():
            bands = bands_of(part.split)
            episodes = imagenav_episodes(places, bands, count, self._rng(part))
            self._add(part, episodes, count, {})
            for band in bands:
                if not any(episode["info"]["difficulty"] == band for episode in episodes) and count >= len(bands):
                    self._note(f"too small for the {band} band ({BANDS[band][0]:g} to {BANDS[band][1]:g} m)")

    def add_objectnav(self) -> None:
        if not (wanted := self._wanted("objectnav", "demonstrations")):
            return
        if not has_semantics(self._scene):
            return self._note("no labels (.semantic.glb and .semantic.txt), so no ObjectNav")
        places = Places(self._backend, self._scene, OBJECTNAV_BODY)
        if not (objects := find_goal_objects(self._backend, self._scene, self._config.up, places)):
            return self._note(f"no {', '.join(CATEGORIES)} that can be walked up to, so no ObjectNav")
        goals = {f"{self._scene.name}_{name}": [goal.record() for goal in each] for name, each in objects.items()}
        for part, count in wanted.items():
            if part.kind == "objectnav":
                episodes = objectnav_episodes(places, objects, count, self._rng(part))
            else:
                demonstrator = Demonstrator(self._backend, self._scene, places, objects)
                episodes, self.made.failed_searches = demonstrator.demonstrate(count, self._rng(part))
                self.made.steps = sum(len(episode["reference_replay"]) - 1 for episode in episodes)
            self._add(part, episodes, count, {**CATEGORY_TABLES, "goals_by_category": goals})

    def _wanted(self, *kinds: str) -> dict[Part, int]:
        return {part: count for part, count in self._job.counts.items() if part.kind in kinds}

    def _rng(self, part: Part) -> np.random.Generator:
        seed = self._config.seed if part.split == "train" else 0
        return np.random.default_rng([seed, xxhash.xxh64_intdigest(f"{part} {self._job.scene.name!a}".encode())])

    def _note(self, note: str) -> None:
        if note not in self.made.notes:
            self.made.notes.append(note)

    def _add(self, part: Part, episodes: list[Record], wanted: int, tables: Record) -> None:
        if len(episodes) < wanted:
            self._note(f"fewer than the {wanted} asked for in {part}")
        if not episodes:
            return
        # Goal headings come from the id, and only an integer gives the same one each time in habitat-lab.
        identify = int if part.kind == "imagenav" else str
        records = [
            {"episode_id": identify(number), "scene_id": self._job.scene_id, **episode}
            for number, episode in enumerate(episodes)
        ]
        self.made.counts[str(part)] = len(records)
        self.made.files[part] = gzip.compress(orjson.dumps({"episodes": records, **tables}), compresslevel=4, mtime=0)

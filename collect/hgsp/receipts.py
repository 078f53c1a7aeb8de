"""What a job gave, and the record of it that lets a stopped run resume."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from ovrl.errors import OvrlError
from ovrl.files import content_hash, read_json, write_json
from ovrl.scenes.mesh import Up
from ovrl.shards.manifest import HELD_OUT_FOLDER, Shard

from .plan import Job

FOLDER = ".progress"
VERSION = 1
SHARD_PATTERN = "[0-9][0-9][0-9][0-9][0-9]*-[0-9][0-9][0-9]*.tar"


@dataclass(frozen=True)
class Receipt:
    shard: Shard
    fingerprint: str
    """Of the scene's files."""
    simulator_version: str
    shortened_to: float | None
    """The least distance to a goal, if the paper's rule could not be kept."""


@dataclass(frozen=True)
class Failure:
    reason: str
    unloadable: bool = False


Outcome = Receipt | Failure


def fingerprint(scene: Path, up: Up | None) -> str:
    """Changes when the mesh, its side files or its navmesh do."""
    from ovrl.scenes.reading import scene_key

    navmesh = scene.with_suffix(".navmesh")
    return scene_key(scene, up) + (content_hash(navmesh) if navmesh.is_file() else "")


class Receipts:
    """One file per finished shard. Failures are not kept, so a rerun tries those scenes again."""

    def __init__(self, folder: Path, up: Up | None) -> None:
        self._folder, self._up = folder, up

    def keep(self, receipt: Receipt) -> None:
        write_json(self._path(receipt.shard.name), {"version": VERSION} | asdict(receipt))

    def recall(self, jobs: list[Job]) -> dict[Job, Receipt]:
        """The jobs that need not be done again. Says why for any that was done and no longer counts."""
        receipts = {job: receipt for job in jobs if (receipt := self._read(job))}
        paths = list({job.path for job in receipts})
        with ThreadPoolExecutor(8) as threads:
            fingerprints = dict(zip(paths, threads.map(self._fingerprint, paths), strict=True))
            damages = list(threads.map(lambda receipt: receipt.shard.damage(self._folder), receipts.values()))
        for (job, receipt), damage in zip(list(receipts.items()), damages, strict=True):
            if damage or receipt.fingerprint != fingerprints[job.path]:
                print(f"{job.name} {damage or f'is of another version of {job.scene}'}; making it again", flush=True)
                del receipts[job]
        return receipts

    def shard_names(self) -> set[str]:
        """Ours on disk, whichever run made them."""
        paths = [*self._folder.glob(SHARD_PATTERN), *self._folder.glob(f"{HELD_OUT_FOLDER}/{SHARD_PATTERN}")]
        return {path.relative_to(self._folder).as_posix() for path in paths}

    def remove(self, shard_names: Iterable[str]) -> None:
        for name in shard_names:
            self._path(name).unlink(missing_ok=True)
            (self._folder / name).unlink()

    def _path(self, shard_name: str) -> Path:
        return (self._folder / FOLDER / shard_name).with_suffix(".json")

    def _read(self, job: Job) -> Receipt | None:
        try:
            content = read_json(self._path(job.name))
            version, shard = content.pop("version"), Shard(**content.pop("shard"))
            receipt = Receipt(shard=shard, **content)
        except (FileNotFoundError, OvrlError, AttributeError, KeyError, TypeError, ValueError):
            return None  # the shard can always be made again
        return receipt if (version, shard.name, shard.scenes) == (VERSION, job.name, {job.scene: job.frames}) else None

    def _fingerprint(self, scene: Path) -> str:
        try:
            return fingerprint(scene, self._up)
        except (OSError, OvrlError) as error:
            raise OvrlError(f"{self._folder} has shards of a scene that can no longer be read: {error}") from error

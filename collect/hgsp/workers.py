"""Handing jobs to workers: Ray actors, or this process."""

from __future__ import annotations

import logging.handlers
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ovrl.errors import OvrlError
from ovrl.faults import is_out_of_memory

from ..cluster import cluster_address, ray_session
from ..pool import usable_cores
from .collector import Collector, Setup
from .plan import Job
from .receipts import Failure, Outcome
from .scheduling import WORKER_BYTES, JobQueue, lay_out

TRIES = 3
MOST_CRASHING_SCENES = 4
"""Past this many, the machine is the likelier cause."""
WORKERS_PER_REMOTE_GPU = 8


class OwnProcess:
    count = 1

    def __init__(self, setup: Setup) -> None:
        self._collector = Collector()
        self._collector.open(setup, usable_cores())

    def run(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        queue, claimed = JobQueue(jobs, workers=1), deque[Path]()
        while taken := queue.take(claimed):
            job, outcome = taken[0], self._collector.collect(*taken)
            if isinstance(outcome, Failure):
                queue.drop(job.path)
            yield job, outcome

    def close(self) -> None:
        self._collector.close()


class RemoteCollector(Collector):
    """Hands its warnings to the driver, since Ray's own logs are not shown."""

    def __init__(self) -> None:
        self._log = logging.handlers.BufferingHandler(capacity=1000)
        logging.getLogger("ovrl").addHandler(self._log)

    def collect_with_warnings(self, job: Job, upcoming: Path | None) -> tuple[Outcome, list[str]]:
        outcome = self.collect(job, upcoming)
        records, self._log.buffer = self._log.buffer, []
        return outcome, [record.getMessage() for record in records if record.levelno >= logging.WARNING]


@dataclass
class _Worker:
    actor: Any
    failed_starts: int
    job: Job | None = None
    claimed: deque[Path] = field(default_factory=deque)


class RayWorkers:
    """An actor gets jobs only once it has opened, so one that waits for a busy cluster holds nothing up."""

    def __init__(self, setup: Setup, jobs: int) -> None:
        import ray

        resources = ray.cluster_resources()
        if cluster_address() is None:
            resources["CPU"] = min(resources["CPU"], usable_cores())  # Ray overlooks SLURM's and taskset's limits
        per_gpu = _workers_per_gpu() if setup.config.device == "cuda" else None
        self._layout = lay_out(resources, setup.config.workers, jobs, per_gpu)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), str(self._layout.threads))
        self._actor_type = ray.remote(
            num_cpus=self._layout.cpus, num_gpus=self._layout.gpus, runtime_env={"env_vars": threads}
        )(RemoteCollector)
        self._setup = setup
        self._idle: list[_Worker] = []
        self._calls: dict[Any, _Worker] = {}
        self._crashes: Counter[Job] = Counter()
        self._warned: set[str] = set()
        self.count = self._layout.workers
        for _ in range(self.count):
            self._start_worker()
        place = f"the cluster at {cluster_address()}" if cluster_address() else "this machine"
        print(f"Ray workers: {self.count}, on {place}", flush=True)
        while not self._idle:  # so that the ETA leaves out the start
            for call in ray.wait(list(self._calls), timeout=1)[0]:
                self._outcome(call, self._calls.pop(call))

    def run(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        import ray

        queue, unfinished = JobQueue(jobs, self.count), set(jobs)
        while unfinished or any(worker.job for worker in self._calls.values()):
            while self._idle and (taken := queue.take(self._idle[-1].claimed)):
                worker = self._idle.pop()
                worker.job = taken[0]
                self._calls[worker.actor.collect_with_warnings.remote(*taken)] = worker
            for call in ray.wait(list(self._calls), timeout=1)[0]:
                worker = self._calls.pop(call)
                job, outcome = worker.job, self._outcome(call, worker)
                if job not in unfinished:
                    continue
                if outcome is None:
                    queue.retry(job)
                    continue
                unfinished.remove(job)
                if isinstance(outcome, Failure):
                    queue.drop(job.path)
                    unfinished = {other for other in unfinished if other.path != job.path}
                yield job, outcome

    def _start_worker(self, failed_starts: int = 0) -> None:
        actor: Any = self._actor_type.remote()
        self._calls[actor.open.remote(self._setup, self._layout.threads)] = _Worker(actor, failed_starts)

    def _outcome(self, call: Any, worker: _Worker) -> Outcome | None:
        """None for a worker that has only opened, and for a job that is to be tried again."""
        import ray

        try:
            outcome, warnings = ray.get(call) or (None, [])
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, OvrlError | OSError) or is_out_of_memory(error.cause):
                raise error.cause from None
            return self._replace(worker, f"raised {error.cause!r}")
        except ray.exceptions.OutOfMemoryError as error:
            if failure := self._replace(worker, "ran out of memory"):
                raise MemoryError(failure.reason) from error  # the scene is sound, and the dataset must not lose it
            return None
        except ray.exceptions.RayActorError:
            return self._replace(worker, "died")
        for warning in [warning for warning in warnings if warning not in self._warned]:
            logging.getLogger(__name__).warning(warning)
        self._warned.update(warnings)
        worker.job, worker.failed_starts = None, 0
        self._idle.append(worker)
        return outcome

    def _replace(self, worker: _Worker, what: str) -> Failure | None:
        import ray

        ray.kill(worker.actor)  # an exception may have left CUDA or a thread unusable
        advice = "try fewer --workers, or --workers 0 to see the cause"
        job = worker.job
        if job is None and worker.failed_starts + 1 == TRIES:
            raise OvrlError(f"a worker {what} while starting, {TRIES} times in a row; {advice}.")
        self._start_worker(0 if job else worker.failed_starts + 1)
        if job is None:
            return None
        self._crashes[job] += 1
        if self._crashes[job] < TRIES:
            print(f"a worker {what} in {job.scene}; trying again", flush=True)
            return None
        if len({each.scene for each, count in self._crashes.items() if count >= TRIES}) > MOST_CRASHING_SCENES:
            raise OvrlError(f"workers fail in scene after scene (the last {what} in {job.scene}); {advice}.")
        return Failure(f"its worker {what} {TRIES} times; {advice}.")


@contextmanager
def start_workers(setup: Setup, jobs: int) -> Iterator[OwnProcess | RayWorkers]:
    if setup.config.workers == 0:
        with closing(OwnProcess(setup)) as own_process:
            yield own_process
    else:
        with ray_session():
            yield RayWorkers(setup, jobs)


def _workers_per_gpu() -> int:
    if cluster_address():
        return WORKERS_PER_REMOTE_GPU
    import torch

    return max(torch.cuda.get_device_properties(0).total_memory // WORKER_BYTES, 1)

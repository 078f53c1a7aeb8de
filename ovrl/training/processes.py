"""One process for each device, started here or by torchrun or SLURM.

    def train(world, config):  # at a module's top level, since it may be pickled
        fabric = world.fabric()

    launch(train, config, device="auto", processes=None)

Processes started here meet through a file and talk over loopback. Lightning's own launcher would listen on every
interface, and would run the whole command again for each device.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import lightning
import psutil
import torch
import torch.distributed as dist
import torch.multiprocessing
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.fabric.strategies import DDPStrategy as FabricDDPStrategy
from lightning.pytorch.strategies import DDPStrategy as TrainerDDPStrategy
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException
from torch.nn.parallel import DistributedDataParallel

from ovrl.errors import OvrlError
from ovrl.faults import explaining
from ovrl.files import write_bytes
from ovrl.signals import forwarding_signals
from ovrl.training.devices import choose_device, prepare_device
from ovrl.training.preemption import Preempted

MAX_PROCESSES = 64
ERROR_FILE, STOPPED_FILE = "error", "stopped"
# NCCL would abort after 10 minutes, and a device may wait longer than that for another to finish evaluating.
LONGEST_WAIT = timedelta(hours=2)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1
    neighbours: int = 1
    """How many of the processes share this one's cores, itself included."""

    @property
    def is_main(self) -> bool:
        """The main process alone opens the run folder, writes and prints."""
        return self.rank == 0

    @property
    def cores(self) -> int:
        """This process's part of the cores that it may run on. Linux only, as CUDA is."""
        return max(1, len(psutil.Process().cpu_affinity()) // self.neighbours)

    def barrier(self) -> None:
        if self.size > 1:
            dist.barrier()

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """Over all the processes, each of which must call this. The result is on the device of `values`."""
        if self.size == 1:
            return values
        total = values.to(self.device, copy=True, memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total.to(values.device)

    def gather(self, item: Any) -> list[Any]:
        """Every process's item, by rank. Each must call this. A GPU tensor would arrive on its sender's GPU."""
        items = [item] * self.size
        if self.size > 1:
            dist.all_gather_object(items, item)
        return items

    def join(self, rows: torch.Tensor) -> tuple[torch.Tensor, slice]:
        """Every process's rows in turn, and the place of our own. Gradients flow back to the process that made each."""
        counts = self.gather(len(rows))
        own = slice(sum(counts[: self.rank]), sum(counts[: self.rank + 1]))
        if self.size == 1:
            return rows, own
        padding = [0, 0] * (rows.ndim - 1) + [own.start, sum(counts) - own.stop]
        return _SumOverProcesses.apply(torch.nn.functional.pad(rows, padding), self), own

    def check_resumed_alike(self, step: int, folder: Path) -> None:
        """Processes that resumed from different steps would hang, or train apart without a word."""
        if len(steps := set(self.gather(step))) > 1:
            raise OvrlError(
                f"the processes find different checkpoints in {folder} (steps {min(steps):,} to {max(steps):,}); "
                "give an --out that all the nodes share."
            )

    def share(self, count: int) -> range:
        """This process's part of `count` items. Parts differ in length by one at most."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def fabric(self, has_idle_parameters: bool = False) -> lightning.Fabric:
        """Launched. Set `has_idle_parameters` if some that require a gradient may get none."""
        fabric = lightning.Fabric(**self._for_lightning(_FabricDDP(has_idle_parameters)))
        fabric.launch()
        return fabric

    def trainer(self, folder: Path, **settings: Any) -> lightning.Trainer:
        # Under SLURM, Lightning resumes from any `hpc_ckpt_N.ckpt` in its root, by default the working folder.
        return lightning.Trainer(**self._for_lightning(_TrainerDDP()), default_root_dir=folder, **settings)

    def _for_lightning(self, strategy: FabricDDPStrategy | TrainerDDPStrategy) -> dict[str, Any]:
        """Lightning sees each process as a node with one device."""
        return {
            "accelerator": self.device.type,
            "devices": [self.device.index] if self.device.type == "cuda" else 1,
            "num_nodes": self.size,
            "strategy": strategy if self.size > 1 else "auto",
            "plugins": [_Started(self)],
        }


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: torch.Tensor, world: World) -> torch.Tensor:
        context.world = world
        return world.sum(values)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return context.world.sum(gradient.contiguous()), None


class _FabricDDP(FabricDDPStrategy):
    """Lightning 2.6 wraps a model on a side stream that nothing waits for.

    Its broadcast of the first weights could then land on top of a checkpoint that is loaded next.
    """

    def __init__(self, has_idle_parameters: bool) -> None:
        super().__init__()
        self._has_idle_parameters = has_idle_parameters

    def setup_module(self, module: torch.nn.Module) -> DistributedDataParallel:
        return DistributedDataParallel(module, find_unused_parameters=self._has_idle_parameters)


class _TrainerDDP(TrainerDDPStrategy):
    """As `_FabricDDP`."""

    def configure_ddp(self) -> None:
        self.model = DistributedDataParallel(self.model)


class _Started(LightningEnvironment):
    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world
        self.set_world_size(world.size)
        self.set_global_rank(world.rank)

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self._world.rank


class _Place(NamedTuple):
    """Where the processes meet, and which of them this is."""

    address: str | None = None
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    neighbours: int = 1


def launch(
    work: Callable[..., None],
    *arguments: Any,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    processes: int | None = None,
) -> None:
    """Call `work(world, *arguments)` in every process: by default one for each GPU, or one on the CPU."""
    kind = choose_device(device)
    if place := _given_place():
        _work(work, arguments, kind, place)
        return
    most = torch.cuda.device_count() if kind == "cuda" else MAX_PROCESSES
    count = processes if processes is not None else most if kind == "cuda" else 1
    if not 1 <= count <= most:
        raise OvrlError(f"devices is {count}, but this machine can run 1 to {most} on {kind}; change it.")
    if count == 1:
        _work(work, arguments, kind, _Place())
    else:
        _spawn(work, arguments, kind, count)


def _given_place() -> _Place | None:
    """If torchrun or srun started this process, as one of several."""
    env = os.environ
    if dist.is_torchelastic_launched():
        return _Place("env://", *(int(env[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")))
    # A command typed into `srun --pty bash` is alone, however many tasks the step has.
    if (size := int(env.get("SLURM_STEP_NUM_TASKS", 1))) == 1 or "SLURM_PTY_PORT" in env:
        return None
    # Lightning's own reading refuses `srun -n`, and gives all the steps of a job one host and port.
    host = env.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(env["SLURM_STEP_NODELIST"])
    port = env.get("MASTER_PORT") or 15_000 + (100 * int(env["SLURM_JOB_ID"]) + int(env["SLURM_STEP_ID"])) % 15_001
    return _Place(f"tcp://{host}:{port}", int(env["SLURM_PROCID"]), size, int(env["SLURM_LOCALID"]))


def _work(work: Callable[..., None], arguments: tuple, kind: str, place: _Place) -> None:
    for name in ("lightning.fabric", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # SLURM may show each task only its own GPU.
    device = torch.device(f"cuda:{place.local_rank % torch.cuda.device_count()}" if kind == "cuda" else "cpu")
    prepare_device(device)
    world = World(device, place.rank, place.size, place.neighbours)
    if world.size == 1:
        work(world, *arguments)
        return
    backend, bound = ("nccl", device) if kind == "cuda" else ("gloo", None)
    dist.init_process_group(backend, place.address, LONGEST_WAIT, world.size, world.rank, device_id=bound)
    try:
        work(world, *arguments)
    except Preempted:
        dist.destroy_process_group()  # only when all have stopped together: after an error it could wait for ever
        raise
    dist.destroy_process_group()


def _spawn(work: Callable[..., None], arguments: tuple, kind: str, count: int) -> None:
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)  # it names each process that it ends
    with tempfile.TemporaryDirectory(prefix="ovrl-") as name:
        folder = Path(name)
        children = torch.multiprocessing.spawn(_child, (work, arguments, kind, count, folder), count, join=False)
        try:
            with forwarding_signals(children.pids()):
                while not children.join(grace_period=5):
                    pass
        except (ProcessExitedException, ProcessRaisedException) as error:
            if (folder / ERROR_FILE).exists():
                raise OvrlError((folder / ERROR_FILE).read_text()) from None
            if not (folder / STOPPED_FILE).exists():  # otherwise the rest only failed for want of the one that stopped
                if isinstance(error, ProcessExitedException):
                    raise OvrlError(f"{error}; run the same command to resume.") from None
                raise
        if (folder / STOPPED_FILE).exists():
            raise SystemExit(Preempted.STATUS)


def _child(rank: int, work: Callable[..., None], arguments: tuple, kind: str, count: int, folder: Path) -> None:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    torch.set_num_threads(max(1, torch.get_num_threads() // count))
    try:
        with explaining(config=next(filter(is_dataclass, arguments), None)):
            _work(work, arguments, kind, _Place((folder / "meeting").as_uri(), rank, count, rank, count))
    except (Preempted, KeyboardInterrupt):
        (folder / STOPPED_FILE).touch()
    except OvrlError as error:
        write_bytes(folder / ERROR_FILE, str(error).encode(errors="backslashreplace"))
        raise
    finally:
        # The parent reports how the run ended. A process group that is torn down half-way only adds noise.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

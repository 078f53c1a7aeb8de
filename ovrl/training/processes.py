"""One process for each device, started here or by torchrun or SLURM.

    def train(world, config):  # at a module's top level, since it may be pickled
        fabric = Fabric(**world.lightning_arguments())

    launch(train, config, device="auto", processes=None)

Processes started here meet through a file and talk over loopback. Lightning's own launcher would listen on every
interface, and would run the whole command again for each device.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
import torch.distributed as dist
import torch.multiprocessing
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from ovrl.errors import OvrlError
from ovrl.files import write_bytes
from ovrl.training.devices import choose_device, prepare_device
from ovrl.training.preemption import Preempted, forwarding_signals

MAX_PROCESSES = 64
ERROR_FILE, STOPPED_FILE = "error", "stopped"


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """The main process alone opens the run folder, writes and prints."""
        return self.rank == 0

    def barrier(self) -> None:
        if self.size > 1:
            dist.barrier()

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """Over all the processes, each of which must call this."""
        if self.size > 1:
            values = values.to(self.device, copy=True)
            dist.all_reduce(values)
        return values

    def gather(self, item: Any) -> list[Any]:
        """Every process's item, by rank. Each must call this."""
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

    def share(self, count: int) -> range:
        """This process's part of `count` items. Parts differ in length by one at most."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def lightning_arguments(self) -> dict[str, Any]:
        """For `Trainer` and `Fabric`, which see each process as a node with one device."""
        return {
            "accelerator": self.device.type,
            "devices": [self.device.index] if self.device.type == "cuda" else 1,
            "num_nodes": self.size,
            "strategy": "ddp" if self.size > 1 else "auto",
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


def launch(
    work: Callable[..., None],
    *arguments: Any,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    processes: int | None = None,
) -> None:
    """Call `work(world, *arguments)` in every process: by default one for each GPU, or one on the CPU."""
    kind = choose_device(device)
    if dist.is_torchelastic_launched():
        rank, size, local_rank = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        _work(work, arguments, kind, "env://", rank, size, local_rank)
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        slurm = SLURMEnvironment()
        address = f"tcp://{slurm.main_address}:{slurm.main_port}"
        _work(work, arguments, kind, address, slurm.global_rank(), slurm.world_size(), slurm.local_rank())
    else:
        most = torch.cuda.device_count() if kind == "cuda" else MAX_PROCESSES
        count = processes if processes is not None else most if kind == "cuda" else 1
        if not 1 <= count <= most:
            raise OvrlError(f"devices is {count}, but this machine can run 1 to {most} on {kind}; change it.")
        if count == 1:
            _work(work, arguments, kind, None, 0, 1, 0)
        else:
            _spawn(work, arguments, kind, count)


def _work(
    work: Callable[..., None], arguments: tuple, kind: str, address: str | None, rank: int, size: int, local_rank: int
) -> None:
    for name in ("lightning.fabric", "lightning.pytorch"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # SLURM may show each task only its own GPU.
    device = torch.device("cuda", local_rank % torch.cuda.device_count()) if kind == "cuda" else torch.device("cpu")
    prepare_device(device)
    if size > 1:
        backend, bound = ("nccl", device) if kind == "cuda" else ("gloo", None)
        dist.init_process_group(backend, address, rank=rank, world_size=size, device_id=bound)
    work(World(device, rank, size), *arguments)
    if size > 1:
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
        _work(work, arguments, kind, (folder / "meeting").as_uri(), rank, count, rank)
    except (Preempted, KeyboardInterrupt):
        (folder / STOPPED_FILE).touch()
    except OvrlError as error:
        write_bytes(folder / ERROR_FILE, str(error).encode(errors="backslashreplace"))
        raise
    finally:
        # The parent reports how the run ended. A process group that is torn down half-way only adds noise.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())

import atexit
import errno
import os
import time

import pytest
import torch

from ovrl.errors import OvrlError
from ovrl.training import processes
from ovrl.training.processes import launch
from ovrl.training.stragglers import Stragglers

SRUN = {"SLURM_STEP_NUM_TASKS": 8, "SLURM_NTASKS": 8, "SLURM_PROCID": 5, "SLURM_LOCALID": 1, "SLURM_JOB_ID": 42}
SRUN |= {"SLURM_STEP_ID": 0, "SLURM_NODELIST": "gpu[1-4]", "SLURM_STEP_NODELIST": "gpu[3-4]"}
ALONE = (None, 0, 1, 0, 1)


def fail_while_the_other_is_busy(world):
    assert world.gather({"rank": world.rank}) == [{"rank": 0}, {"rank": 1}]
    if world.rank:
        time.sleep(60)
    atexit.register(os.write, 2, b"terminate called without an active exception\n")
    raise OvrlError("the cause; the fix.")


def test_only_the_error_is_reported_when_another_process_has_to_be_ended(capfd, caplog):
    with pytest.raises(OvrlError, match=r"^the cause; the fix\.$"):
        launch(fail_while_the_other_is_busy, device="cpu", processes=2)
    assert capfd.readouterr().err == "" and caplog.text == ""


def check_collectives_then_fill_the_disk(world):
    table = torch.arange(6.0).view(2, 3)
    laid_out = table.T.contiguous().T if world.rank else table
    assert torch.equal(world.sum(laid_out), 2 * table)

    rows = torch.ones(1 + world.rank, 2, requires_grad=True)
    joined, own = world.join(rows)
    (joined * torch.arange(3)[:, None]).sum().backward()
    assert rows.grad[:, 0].tolist() == [0, 2, 4][own]

    world.check_resumed_alike(7, "run")
    with pytest.raises(OvrlError, match="steps 0 to 7"):
        world.check_resumed_alike(7 * world.rank, "run")

    for _ in range(2):  # the second finds the first one's count in the store, as after a restart by torchrun
        stragglers = Stragglers(world, share=0.5, rollout=4)
        for _ in range(2):
            assert not stragglers.should_stop(3)
            world.barrier()
            if world.is_main:
                stragglers.finish()
            world.barrier()
            if not world.is_main:
                assert stragglers.should_stop(1) and not stragglers.should_stop(0)
                stragglers.finish()
            world.barrier()
    raise OSError(errno.ENOSPC, "No space left on device", "checkpoint.pt")


def test_processes_agree_and_a_full_disk_is_one_line():
    with pytest.raises(OvrlError, match=r"checkpoint\.pt \(No space"):
        launch(check_collectives_then_fill_the_disk, device="cpu", processes=2)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        (
            SRUN | {"TORCHELASTIC_RUN_ID": "x", "RANK": 9, "WORLD_SIZE": 16, "LOCAL_RANK": 1, "LOCAL_WORLD_SIZE": 4},
            ("env://", 9, 16, 1, 4),
        ),
        (SRUN, ("tcp://gpu3:19200", 5, 8, 1, 1)),  # `srun -n 8`, which sets no SLURM_NTASKS_PER_NODE
        (SRUN | {"SLURM_STEP_ID": 1}, ("tcp://gpu3:19201", 5, 8, 1, 1)),
        (SRUN | {"MASTER_ADDR": "gpu3-ib", "MASTER_PORT": 29500}, ("tcp://gpu3-ib:29500", 5, 8, 1, 1)),
        (SRUN | {"SLURM_PTY_PORT": 40000}, ALONE),
        ({"SLURM_NTASKS": 8, "SLURM_PROCID": 0}, ALONE),  # a batch script without srun
    ],
)
def test_a_launchers_ranks_are_read_from_the_environment(monkeypatch, environment, expected):
    """Nothing is connected: the step after this one is the same for every launcher."""
    joined = []
    monkeypatch.setattr(processes.os, "environ", {name: str(value) for name, value in environment.items()})
    monkeypatch.setattr(processes, "_work", lambda *arguments: joined.append(arguments[3]))
    launch(print, device="cpu")
    assert joined == [expected]

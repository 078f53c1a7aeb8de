import pytest
import torch

from ovrl.errors import OvrlError
from ovrl.training import processes
from ovrl.training.checkpoints import CHECKPOINT_FILE, load_checkpoint, save_checkpoint
from ovrl.training.devices import choose_device, should_compile
from ovrl.training.processes import World, launch

CPU = torch.device("cpu")


def test_weights_that_are_not_finite_never_replace_a_checkpoint(tmp_path):
    save_checkpoint(tmp_path, {"model": {"gain": torch.ones(2)}, "step": 1})
    with pytest.raises(OvrlError, match=r"model\.gain is not finite"):
        save_checkpoint(tmp_path, {"model": {"gain": torch.tensor([1, torch.inf])}, "step": 2})
    assert load_checkpoint(tmp_path)["step"] == 1
    (tmp_path / CHECKPOINT_FILE).write_bytes((tmp_path / CHECKPOINT_FILE).read_bytes()[:200])
    with pytest.raises(OvrlError, match="is damaged"):
        load_checkpoint(tmp_path)


def test_shares_cover_a_batch_that_does_not_divide():
    assert [list(World(CPU, rank, 3).share(7)) for rank in range(3)] == [[0, 1], [2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"TORCHELASTIC_RUN_ID": "x", "RANK": 5, "WORLD_SIZE": 8, "LOCAL_RANK": 1}, ("env://", 5, 8, 1)),
        (
            {"SLURM_STEP_NUM_TASKS": 8, "SLURM_NTASKS": 8, "SLURM_NTASKS_PER_NODE": 4, "SLURM_PROCID": 5}
            | {"SLURM_LOCALID": 1, "SLURM_NODELIST": "gpu[3-4]", "SLURM_JOB_ID": 10042},
            ("tcp://gpu3:15042", 5, 8, 1),
        ),
        ({"SLURM_NTASKS": 8, "SLURM_PROCID": 0}, (None, 0, 1, 0)),  # a batch script without srun
    ],
)
def test_a_launchers_ranks_are_read_from_the_environment(monkeypatch, environment, expected):
    """Nothing is connected: the step after this one is the same for every launcher."""
    joined = []
    monkeypatch.setattr(processes.os, "environ", {name: str(value) for name, value in environment.items()})
    monkeypatch.setattr(processes, "_work", lambda *arguments: joined.append(arguments[3:]))
    launch(print, device="cpu")
    assert joined == [expected]


def test_missing_tools_are_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not should_compile(CPU)
    with pytest.raises(OvrlError, match="build-essential"):
        should_compile(CPU, True)
    with pytest.raises(OvrlError, match="sees no GPU"):
        choose_device("cuda")

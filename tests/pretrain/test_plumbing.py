import pytest
import torch

from ovrl.errors import OvrlError
from ovrl.training.checkpoints import CHECKPOINT_FILE, load_checkpoint, save_checkpoint
from ovrl.training.devices import choose_device, should_compile
from ovrl.training.processes import World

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


def test_missing_tools_are_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not should_compile(CPU)
    with pytest.raises(OvrlError, match="build-essential"):
        should_compile(CPU, True)
    with pytest.raises(OvrlError, match="sees no GPU"):
        choose_device("cuda")

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["OVRL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """Public sample files and recordings of them, which have their own licences and are not in the repository."""
    if not (SHARED / "samples").is_dir():
        pytest.skip("the public sample files are not beside the checkout, in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def house():
    """A two-floor house, with what habitat-sim v0.3.4 answered in it."""
    return Path(__file__).parent / "data" / "house"

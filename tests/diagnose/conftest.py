import shutil

import pytest


@pytest.fixture(autouse=True)
def empty_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def copy_house(house):
    """Put the two-floor house and its navmesh at a path."""

    def copy(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(house / "imagenav.navmesh", path.with_suffix(".navmesh"))
        return shutil.copy(house / "house.glb", path)

    return copy

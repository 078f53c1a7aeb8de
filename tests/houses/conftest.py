import pytest

from ovrl_collect.houses.house import design_house


@pytest.fixture(scope="session")
def designs():
    return [design_house(seed) for seed in range(30)]

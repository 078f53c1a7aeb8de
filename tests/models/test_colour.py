from itertools import permutations

import pytest
import torch
from torchvision.transforms import functional

from ovrl.models.colour import jitter_colours

STEPS = (functional.adjust_brightness, functional.adjust_contrast, functional.adjust_saturation, functional.adjust_hue)
ORDERS = torch.tensor(list(permutations(range(4))))


def plain_jitter(images, factors, order):
    for step in order.tolist():
        images = STEPS[step](images, factors[step].item())
    return images


@pytest.fixture
def draws():
    torch.manual_seed(0)
    images = torch.randint(0, 6, (len(ORDERS), 3, 12, 12)) / 5  # few levels, so that greys and ties are common
    return images, torch.tensor([1, 1, 1, 0]) + 0.4 * (2 * torch.rand(len(ORDERS), 4) - 1)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("hue", [0, 1])
def test_each_image_gets_torchvisions_jitter_in_its_own_order(draws, hue, device):
    images, factors = draws
    factors[:, 3] *= hue
    expected = torch.stack([plain_jitter(*each) for each in zip(images, factors, ORDERS, strict=True)])
    torch.testing.assert_close(jitter_colours(images.to(device), factors, ORDERS).cpu(), expected)


def test_one_draw_serves_all_and_the_input_is_left_alone(draws):
    images, factors = draws
    before = images.clone()
    for row, order in zip(factors, ORDERS, strict=True):
        torch.testing.assert_close(jitter_colours(images, row[None], order[None]), plain_jitter(before, row, order))

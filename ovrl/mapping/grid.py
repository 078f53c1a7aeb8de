"""The 2D semantic maps of many environments: 48 m grids of 5 cm cells, with each episode's start in the middle.

Rows run along z and columns along x. Cells hold 0 to 255, and merge by the maximum.
Shapes: N environments, P points, L layers, S cells of a side, M pooled cells.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

CELL_METRES = 0.05
SIDE = 960
FULL = 255
OBSTACLE_METRES = (0.25, 0.89)
"""Heights above the agent's feet."""
MARGIN_CELLS = 12

SUSPECTED, CONFIRMED, OBSTACLE, WALKED, EXPLORED = range(5)
"""The first two are places beside the goal. Each category has a further layer."""


def cells_of(points_3: NDArray[np.floating]) -> NDArray[np.floating]:
    """[..., 2]: row and column, with their fractions. An agent past the edge is held on it."""
    return (points_3[..., ::-2] / CELL_METRES + SIDE // 2).clip(MARGIN_CELLS, SIDE - 1 - MARGIN_CELLS)


class GridMap:
    def __init__(self, environments: int, categories: int, device: torch.device) -> None:
        self.layers = torch.zeros(environments, EXPLORED + 1 + categories, SIDE, SIDE, dtype=torch.uint8, device=device)
        self._bounds = torch.full((environments, 2, 2), SIDE // 2, device=device)

    def clear(self, environments_N: Tensor) -> None:
        self.layers[environments_N] = 0
        self._bounds[environments_N] = SIDE // 2

    def add(self, environments_N: Tensor, points_NP3: Tensor, counts_NP: Tensor) -> None:
        """A frame's points, with heights from the agent's feet."""
        heights_NP, places_NP = points_NP3[..., 1], self._places(points_NP3)
        counts_NP = counts_NP & (places_NP >= 0) & (heights_NP < OBSTACLE_METRES[1])
        self._raise(environments_N[:, None], EXPLORED, places_NP, counts_NP * FULL)
        self._raise(
            environments_N[:, None], OBSTACLE, places_NP, (counts_NP & (heights_NP > OBSTACLE_METRES[0])) * FULL
        )
        self._include(environments_N, places_NP.where(counts_NP, (SIDE + 1) * (SIDE // 2)))

    def mark(self, environments: Tensor, layers: Tensor | int, points_3: Tensor, values: Tensor) -> None:
        """Raise the cells under points of any shape, against which the rest broadcast, to values from 0 to 1."""
        places = self._places(points_3)
        self._raise(environments, layers, places, (values * FULL).round() * (places >= 0))

    def walk(self, environments_N: Tensor, path_NP3: Tensor) -> None:
        self.mark(environments_N[:, None], WALKED, path_NP3, torch.ones_like(path_NP3[..., 0]))
        self._include(environments_N, self._places(path_NP3).clamp_min(0))

    def known(self, environments_N: Tensor) -> list[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
        """The top left cell and the layers before EXPLORED, of each environment's mapped part and a margin."""
        bounds_N22 = (self._bounds[environments_N].cpu().numpy() + np.c_[[-MARGIN_CELLS, MARGIN_CELLS + 1]]).clip(
            0, SIDE
        )
        return [
            (np.array([top, left]), self.layers[environment, :EXPLORED, top:bottom, left:right].cpu().numpy())
            for environment, ((top, left), (bottom, right)) in zip(environments_N.tolist(), bounds_N22, strict=True)
        ]

    def explored_area(self, environments_N: Tensor) -> Tensor:
        return self.layers[environments_N, EXPLORED].count_nonzero((1, 2)) * CELL_METRES**2

    def overview(self, environment: int, cell_2: NDArray[np.floating], local_cells: int, pixels: int) -> Tensor:
        """uint8 [categories + 8, M, M]: a window about the agent, then the whole map without its categories.

        Each starts with the agent's own place.
        """
        layers_LSS, (row, column) = self.layers[environment, OBSTACLE:], cell_2.astype(int)
        top, left = row - local_cells // 2, column - local_cells // 2
        padding = -left, left + local_cells - SIDE, -top, top + local_cells - SIDE  # negative amounts crop
        views = []
        for view_LSS, centre in (
            (F.pad(layers_LSS, padding), (pixels // 2, pixels // 2)),
            (layers_LSS[: EXPLORED + 1 - OBSTACLE], (row * pixels // SIDE, column * pixels // SIDE)),
        ):
            here_1MM = view_LSS.new_zeros(1, pixels, pixels)
            here_1MM[0, *centre] = FULL
            views += [here_1MM, view_LSS.unflatten(1, (pixels, -1)).amax(2).unflatten(2, (pixels, -1)).amax(3)]
        return torch.cat(views)

    def _places(self, points_3: Tensor) -> Tensor:
        """Row-major cells; -1 off the map."""
        rows, columns = ((points_3[..., axis] / CELL_METRES).floor_().int() + SIDE // 2 for axis in (2, 0))
        is_on = (rows.minimum(columns) >= 0) & (rows.maximum(columns) < SIDE)
        return (rows * SIDE + columns).where(is_on, -1)

    def _raise(self, environments: Tensor, layers: Tensor | int, places: Tensor, values: Tensor) -> None:
        indices = (environments * self.layers.shape[1] + layers) * SIDE**2 + places.clamp_min(0)
        self.layers.view(-1).scatter_reduce_(0, indices.flatten(), values.to(torch.uint8).flatten(), "amax")

    def _include(self, environments_N: Tensor, places_NP: Tensor) -> None:
        lows, highs = zip(*(each.aminmax(dim=1) for each in (places_NP // SIDE, places_NP % SIDE)), strict=True)
        bounds_N22 = self._bounds[environments_N]
        new = bounds_N22[:, 0].minimum(torch.stack(lows, 1)), bounds_N22[:, 1].maximum(torch.stack(highs, 1))
        self._bounds[environments_N] = torch.stack(new, 1)

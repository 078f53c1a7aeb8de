"""An array of words that the kernels find by its address, on any device."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ovrl.render import layout

if TYPE_CHECKING:
    import torch


class Resident:
    """It never changes, so threads may share it."""

    def __init__(self, words: NDArray[np.int32]) -> None:
        self.words = words
        self._address = words.ctypes.data
        self._copies: dict[torch.device, torch.Tensor] = {}

    def address(self, device: torch.device) -> int:
        """Where the words are on a device. The first call for a GPU copies them there."""
        if device.type == "cpu":
            return self._address
        import torch

        if device not in self._copies:
            self._copies.setdefault(device, torch.tensor(self.words, device=device))
        # So that an evicted scene's memory is not reused under a kernel that is still running.
        self._copies[device].record_stream(torch.cuda.current_stream(device))
        return self._copies[device].data_ptr()


def triangle_records(words: NDArray[np.int32]) -> NDArray[np.int32]:
    """[T, 16]: a view of a scene's triangles, in the order that the kernels number them."""
    count = int(words[layout.TRIANGLE_COUNT])
    return words[words[layout.TRIANGLES_AT] :][: count * layout.TRIANGLE_WORDS].reshape(count, -1)

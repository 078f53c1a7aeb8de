"""Random numbers that belong to an image's place in the run, and not to the process that happens to load it.

So crops and masks are the same after a resume, on any number of devices and with any micro-batch.
"""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Draws:
    seed: int
    step: int
    places: range
    """Consecutive places in the step's global batch."""

    def uniform(self, purpose: str, columns: int) -> np.ndarray:
        """Floats in [0, 1): one row for each place."""
        bits = np.random.PCG64([self.seed, self.step, zlib.crc32(purpose.encode())])
        bits.advance(self.places.start * columns)
        return np.random.Generator(bits).random((len(self.places), columns))

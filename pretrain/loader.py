"""One process's share of each step's batch, ready on its device.

A share is read in chunks. For a GPU, workers read the JPEGs' bytes, and a thread decodes and augments them on a
stream of its own, one step ahead. Whatever a GPU cannot decode, and everything on a CPU, is decoded and cropped
where it is read.
"""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ovrl.shards.images import decode_image, decode_jpegs, is_plain_jpeg
from ovrl.shards.index import ImageSet
from ovrl.training.devices import synchronise
from ovrl.training.readers import reading

from .draws import Draws
from .views import View, crop_views, recolour

Batch = dict[str, Tensor]
"""Views and masks by name. The first axis of each is the images."""

DEVICE_CHUNK = 256
HOST_PIXELS = 1 << 24  # decoded at a time, since a photograph may have millions


@dataclass(frozen=True)
class Inputs:
    """What a method needs of each image."""

    views: Mapping[str, View]
    draw_masks: Callable[[Draws], Batch] | None = None


@lru_cache(maxsize=2)
def epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass(frozen=True)
class Chunks:
    """Item `step * len(parts) + n` is the nth part of that step's share. Workers run this, so it uses no GPU."""

    images: ImageSet
    inputs: Inputs
    seed: int
    batch_size: int
    parts: list[range]
    leave_encoded: bool

    def read(self, item: int) -> Batch:
        draws = self.draws(item)
        masks = self.inputs.draw_masks(draws) if self.inputs.draw_masks else {}
        if self.leave_encoded:
            jpegs = [self.images.read(index) for index in self.indices(draws)]
            if all(map(is_plain_jpeg, jpegs)):
                joined = torch.frombuffer(bytearray().join(jpegs), dtype=torch.uint8)
                return masks | {"jpegs": joined, "jpeg_sizes": torch.tensor([len(jpeg) for jpeg in jpegs])}
        return masks | self.crop_on_host(draws)

    def draws(self, item: int) -> Draws:
        step, part = divmod(item, len(self.parts))
        return Draws(self.seed, step, self.parts[part])

    def indices(self, draws: Draws) -> list[int]:
        """An epoch is a new order of all the images, without its last partial batch."""
        epoch, step = divmod(draws.step, len(self.images) // self.batch_size)
        first = step * self.batch_size + draws.places.start
        return epoch_order(self.seed, epoch, len(self.images))[first : first + len(draws.places)].tolist()

    def crop_on_host(self, draws: Draws) -> Batch:
        batches, held, pixels = [], [], 0
        for place, index in zip(draws.places, self.indices(draws), strict=True):
            held.append(decode_image(self.images, index))
            pixels += held[-1].numel() // 3
            if pixels >= HOST_PIXELS or place == draws.places[-1]:
                group = Draws(draws.seed, draws.step, range(place + 1 - len(held), place + 1))
                batches.append(crop_views(held, self.inputs.views, group, together=False))
                held, pixels = [], 0
        return _joined(batches)


class Loader:
    """Iterates over `steps`. `ahead` is the GPU's way of working, which a CPU can follow too."""

    def __init__(
        self,
        images: ImageSet,
        inputs: Inputs,
        *,
        seed: int,
        batch_size: int,
        share: range,
        steps: range,
        device: torch.device,
        workers: int = 0,
        ahead: bool | None = None,
    ) -> None:
        self._steps, self._device, self._workers = steps, device, workers
        self._ahead = device.type == "cuda" if ahead is None else ahead
        parts = [share[first : first + DEVICE_CHUNK] for first in range(0, len(share), DEVICE_CHUNK)]
        self._chunks = Chunks(images, inputs, seed, batch_size, parts, leave_encoded=self._ahead)
        self._running: Generator[Batch, None, None] | None = None

    def __len__(self) -> int:
        return len(self._steps)

    def __iter__(self) -> Iterator[Batch]:
        self._running = self._batches()
        return self._running

    def close(self) -> None:
        """End the thread and the workers of an iteration that was cut short."""
        if self._running is not None:
            self._running.close()

    def _batches(self) -> Generator[Batch, None, None]:
        parts = len(self._chunks.parts)
        items = range(self._steps.start * parts, self._steps.stop * parts)
        with reading(self._chunks.read, items, self._workers) as chunks:
            firsts = items[::parts]
            batches = (_joined([self._finish(first + part, next(chunks)) for part in range(parts)]) for first in firsts)
            yield from self._one_ahead(batches) if self._ahead else batches

    def _finish(self, item: int, chunk: Batch) -> Batch:
        draws, views = self._chunks.draws(item), self._chunks.inputs.views
        if "jpegs" in chunk:
            jpegs = chunk.pop("jpegs").split(chunk.pop("jpeg_sizes").tolist())
            synchronise(self._device)  # nvJPEG's own stream may be given memory that this one is still reading
            try:
                images = decode_jpegs(jpegs, self._device)
            except RuntimeError as error:  # Pillow reads more kinds, and names a damaged file
                chunk |= self._chunks.crop_on_host(draws)
                _warn_once(f"{self._device} could not decode some JPEGs ({str(error).splitlines()[0]:.100})")
            else:
                chunk |= crop_views(images, views, draws, together=True)
        chunk = {name: value.to(self._device) for name, value in chunk.items()}
        return chunk | {name: recolour(chunk[name], name, view, draws) for name, view in views.items()}

    def _one_ahead(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        streams: Any = torch.get_device_module(self._device)
        side = streams.Stream()

        def prepare() -> Batch | None:
            with streams.stream(side):
                batch = next(batches, None)
                synchronise(self._device)
            return batch

        with ThreadPoolExecutor(1, "loader", streams.set_device, (self._device,)) as thread:
            coming = thread.submit(prepare)
            while (batch := coming.result()) is not None:
                coming = thread.submit(prepare)
                for value in batch.values():
                    if value.is_cuda:  # or the side stream could reuse its memory while the step still reads it
                        value.record_stream(streams.current_stream())
                yield batch


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger("ovrl").warning("%s; one core decodes them instead, which is slow.", cause)


def _joined(batches: list[Batch]) -> Batch:
    return (
        batches[0] if len(batches) == 1 else {name: torch.cat([each[name] for each in batches]) for name in batches[0]}
    )


def split(batch: Batch, most: int) -> list[Batch]:
    """Into the fewest parts of at most `most` images, as equal as can be."""
    count = -(-size(batch) // most)
    parts = zip(*(value.tensor_split(count) for value in batch.values()), strict=True)
    return [dict(zip(batch, values, strict=True)) for values in parts]


def size(batch: Batch) -> int:
    return len(next(iter(batch.values())))

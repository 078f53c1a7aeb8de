"""The 3D semantic maps of many environments, as one hash table of 4 cm voxels.

A voxel has one slot, and evicts an older one that it finds there. So memory is fixed, and a step costs the same late
in an episode as early. Shapes: N environments, P points of a frame, K points of a cloud, C classes with the
background, A adjacent voxels.
"""

import itertools

import torch
from torch import Tensor

from ovrl.mapping.lifting import Viewpoints, spread_over

VOXEL_METRES = 0.04
AXIS_BITS = 20
NOTHING = 0
"""The key of no voxel."""
SLOTS_PER_RECENT_POINT = 32
MIXER = 0x2545F4914F6CDD1D
SCORE_FLOOR = 1e-3
"""Under logarithms: the simulator's scores are exactly 0 or 1."""
EXTRA_CHANNELS = 5


class VoxelMap:
    """Each `add` takes `points` for an environment. A cloud is made of the voxels in its last `frames` of those."""

    def __init__(self, environments: int, classes: int, frames: int, points: int, device: torch.device) -> None:
        self._bits = (frames * points * SLOTS_PER_RECENT_POINT - 1).bit_length()
        self._spare = environments << self._bits  # an empty slot, where points that do not count are sent
        self._keys = torch.zeros(self._spare + 1, dtype=torch.long, device=device)
        self._scores = torch.zeros(self._spare + 1, classes, device=device)
        self._recent = torch.zeros(environments, frames, points, dtype=torch.long, device=device)
        self._added = torch.zeros(environments, dtype=torch.long, device=device)
        self._shifts_3 = torch.arange(3, device=device) * AXIS_BITS
        steps_A3 = torch.tensor([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)], device=device)
        self._adjacent_A = (steps_A3 * (1 << self._shifts_3)).sum(1)

    def clear(self, environments_N: Tensor) -> None:
        self._keys[:-1].view(len(self._recent), -1)[environments_N] = NOTHING
        self._recent[environments_N] = NOTHING
        self._added[environments_N] = 0

    def add(self, environments_N: Tensor, points_NP3: Tensor, scores_NPC: Tensor, counts_NP: Tensor) -> Tensor:
        """Fuse the points that count, by the larger score of each class. Returns their keys [N, P]."""
        cells_NP3 = (points_NP3 / VOXEL_METRES).floor_().long() + (1 << AXIS_BITS - 1)
        keys_NP = (cells_NP3 << self._shifts_3).sum(2) * counts_NP
        self._recent[environments_N, self._added[environments_N] % self._recent.shape[1]] = keys_NP
        self._added[environments_N] += 1

        keys, slots = keys_NP.flatten(), self._slots(environments_N[:, None], keys_NP).flatten()
        before = self._keys[slots]
        self._keys.scatter_reduce_(0, slots, keys, "amax", include_self=False)
        owners = self._keys[slots]
        self._scores[slots] = self._scores.index_select(0, slots) * (owners == before)[:, None]
        offered = scores_NPC.flatten(0, 1) * ((owners == keys) & (keys != NOTHING))[:, None]
        self._scores.scatter_reduce_(0, slots[:, None].expand_as(offered), offered, "amax")
        fused = self._scores.index_select(0, slots)
        self._scores[slots] = fused / fused.sum(1, keepdim=True).clamp_min_(SCORE_FLOOR)
        return keys_NP

    def scores(self, environments: Tensor, keys: Tensor) -> Tensor:
        """[..., C] for keys of any shape, against which `environments` broadcasts. Zeros for an unknown voxel."""
        slots = self._slots(environments, keys)
        return self._rows(slots.where(self._keys[slots] == keys, self._spare))

    def adjacent_scores(self, environments: Tensor, keys: Tensor) -> Tensor:
        """[..., A, C]"""
        return self.scores(environments[..., None], keys[..., None] + self._adjacent_A)

    def cloud(self, environments_N: Tensor, viewpoints: Viewpoints, size: int) -> Tensor:
        """[N, K, C + 5]: metres in the camera's frame, class scores, the largest divergence from a neighbour, entropy.

        Too few points are repeated, and none gives zeros.
        """
        owners_N1, recent_NQ = environments_N[:, None], self._recent[environments_N].flatten(1)
        slots_NQ = self._slots(owners_N1, recent_NQ)
        # In the order of their slots, voxels are shuffled and their repeats lie together.
        slots_NQ = slots_NQ.where(self._keys[slots_NQ] == recent_NQ, self._spare).sort(1).values
        is_first_NQ = slots_NQ.diff(dim=1, prepend=slots_NQ[:, :1] - 1) > 0
        slots_NK = slots_NQ.gather(1, spread_over(is_first_NQ & (slots_NQ != self._spare), size))
        keys_NK, scores_NKC = self._keys[slots_NK], self._rows(slots_NK)

        logs_NKC, adjacent_NKAC = scores_NKC.clamp_min(SCORE_FLOOR).log_(), self.adjacent_scores(owners_N1, keys_NK)
        entropy_NK1 = -(scores_NKC * logs_NKC).sum(2, keepdim=True)
        is_there_NKA = adjacent_NKAC.sum(3) > 0
        cross_NKA = -adjacent_NKAC.clamp_min_(SCORE_FLOOR).log_().mul_(scores_NKC[:, :, None]).sum(3)
        divergence_NK1 = ((cross_NKA - entropy_NK1) * is_there_NKA).amax(2, keepdim=True)
        channels = viewpoints.to_camera(self.centres(keys_NK)), scores_NKC, divergence_NK1, entropy_NK1
        return torch.cat(channels, 2) * (keys_NK != NOTHING)[..., None]

    def everything(self, environment: int) -> tuple[Tensor, Tensor]:
        """One environment's voxels: their centres and scores."""
        slots = slice(environment << self._bits, environment + 1 << self._bits)
        is_used = self._keys[slots] != NOTHING
        return self.centres(self._keys[slots][is_used]), self._scores[slots][is_used]

    def centres(self, keys: Tensor) -> Tensor:
        cells = (keys[..., None] >> self._shifts_3 & (1 << AXIS_BITS) - 1) - (1 << AXIS_BITS - 1)
        return (cells + 0.5) * VOXEL_METRES

    def _slots(self, environments: Tensor, keys: Tensor) -> Tensor:
        hashes = (keys * MIXER).bitwise_right_shift_(64 - self._bits).bitwise_and_((1 << self._bits) - 1)
        return hashes.add_(environments << self._bits).masked_fill_(keys == NOTHING, self._spare)

    def _rows(self, slots: Tensor) -> Tensor:
        return self._scores.index_select(0, slots.flatten()).unflatten(0, slots.shape)

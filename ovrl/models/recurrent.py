"""An LSTM over sequences that hold several episodes.

Shapes: T steps, B environments, D input width, H hidden width, L layers. The state is [2, L, B, H].
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

FEW_ENVIRONMENTS = 16
"""On a CPU `nn.LSTM` repacks its weights at each call, which one step of so few does not repay."""


class EpisodeLSTM(nn.Module):
    def __init__(self, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(inputs, hidden, layers)

    def initial_state(self, environments: int) -> Tensor:
        return next(self.parameters()).new_zeros(2, self.rnn.num_layers, environments, self.rnn.hidden_size)

    def forward(self, inputs_TBD: Tensor, state: Tensor, starts_TB: Tensor) -> tuple[Tensor, Tensor]:
        """`starts_TB` is true at an episode's first step, where the state is cleared."""
        state = state * ~starts_TB[0, :, None]
        if len(inputs_TBD) == 1:
            if state.is_cpu and state.shape[2] <= FEW_ENVIRONMENTS:
                return self._step_cells(inputs_TBD[0], state)
            outputs_TBH, (hidden, cell) = self.rnn(inputs_TBD, (state[0], state[1]))
            return outputs_TBH, torch.stack([hidden, cell])

        # Each stretch of one episode becomes its own sequence, so that a single call serves the whole batch.
        steps, environments, _ = inputs_TBD.shape
        packing = _pack(starts_TB.cpu().numpy())
        batch_sizes = torch.from_numpy(packing[0])
        order, owners, continues, last = (torch.from_numpy(array).to(state.device) for array in packing[1:])
        packed = PackedSequence(inputs_TBD.flatten(0, 1)[order], batch_sizes)
        first = state[:, :, owners] * continues[:, None]
        outputs, (hidden, cell) = self.rnn(packed, (first[0], first[1]))
        outputs_TBH = outputs.data[order.argsort()].view(steps, environments, -1)
        return outputs_TBH, torch.stack([hidden, cell])[:, :, last]

    def _step_cells(self, inputs_BD: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        layers = []
        for before_2BH, weights in zip(state.unbind(1), self.rnn.all_weights, strict=True):
            inputs_BD, cell_BH = torch.lstm_cell(inputs_BD, before_2BH.unbind(), *weights)
            layers.append(torch.stack([inputs_BD, cell_BH]))
        return inputs_BD[None], torch.stack(layers, 1)


def _pack(starts_TB: NDArray[np.bool_]) -> tuple[NDArray, ...]:
    """Stretches sorted longest first, as a packed sequence wants them.

    Returns the number of stretches alive at each offset; the flat index of each packed row; each stretch's
    environment and whether it continues from the incoming state; and each environment's last stretch.
    """
    steps, environments = starts_TB.shape
    owners, begins = np.nonzero(starts_TB.T | (np.arange(steps) == 0))
    lengths = np.diff(owners * steps + begins, append=environments * steps)
    longest_first = np.argsort(-lengths, kind="stable")
    owners, begins, lengths = owners[longest_first], begins[longest_first], lengths[longest_first]
    offsets = np.arange(lengths[0])[:, None]
    alive = offsets < lengths
    ending = np.flatnonzero(begins + lengths == steps)
    order = ((begins + offsets) * environments + owners)[alive]
    return alive.sum(1), order, owners, begins == 0, ending[np.argsort(owners[ending])]

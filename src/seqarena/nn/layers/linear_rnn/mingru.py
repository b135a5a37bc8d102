"""The minimal GRU (Feng et al. 2024, arXiv:2410.01201). Its gate does not read the state.

    z = σ(Wx)        h = (1 − z) ⊙ h + z ⊙ φ(Wx)        y = Wh

φ is the positive function of the paper's log-space form: r + ½ from 0 on, and σ(r) below.
"""

from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor

from seqarena.nn.kernels.linear import Linear
from seqarena.nn.kernels.linear_scan import linear_scan
from seqarena.nn.kernels.padding import Sequences
from seqarena.nn.kernels.precision import exact
from seqarena.nn.layers.base import about
from seqarena.nn.layers.one_way import OneWayLayer

Hidden = Float[Tensor, "batch inner"]
Expand = Annotated[float, about("The state's size, in multiples of the width.", gt=0, le=16)]


class MinGRU(OneWayLayer):
    """The arguments are the fields of `seqarena info mingru`."""

    def __init__(self, width: int, causal: bool = True, *, expand: Expand = 1.5) -> None:
        super().__init__()
        inner = max(1, int(expand * width))
        self.in_proj = Linear(width, 2 * inner, bias=False)
        self.out_proj = Linear(inner, width, bias=False)

    def advance(self, x: Sequences, state: Hidden | None) -> tuple[Sequences, Hidden]:
        r, gate = exact(self.in_proj(x)).chunk(2, dim=2)
        z, candidate = gate.sigmoid(), torch.maximum(r + 0.5, r.sigmoid())
        h = linear_scan(1 - z, z * candidate, state)
        return self.out_proj(h.to(x.dtype)), h[:, -1].clone()

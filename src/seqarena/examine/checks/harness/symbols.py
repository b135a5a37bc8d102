"""A model fed what its task is made of, since noise never repeats a value and a leak may wait for one that does."""

from dataclasses import dataclass

import torch

from seqarena.core.signature import Bits, Tokens
from seqarena.examine.checks.harness.target import Inputs, ModelTarget
from seqarena.examine.measures.offsets import token_table

_SYMBOLS = 32  # few, so that they recur


@dataclass(frozen=True, eq=False, kw_only=True)
class OnSymbols(ModelTarget):
    """Tokens or chords. A task of real numbers still gets noise."""

    @classmethod
    def of(cls, model: ModelTarget, carries: bool) -> "OnSymbols":
        return cls(
            module=model.module,
            signature=model.signature,
            device=model.device,
            longest=model.longest,
            rebuild=model.rebuild,
            carries=carries,
        )

    @torch.no_grad()
    def random_inputs(self, rows: int, length: int, seed: int = 0) -> Inputs:
        inputs, targets, fixed = self.signature.inputs, self.signature.targets, torch.Generator().manual_seed(0)
        if isinstance(inputs, Tokens):
            table = token_table(self.module, inputs).weight
            symbols = table[torch.randperm(inputs.size, generator=fixed)[:_SYMBOLS]] - table[0]  # added to token 0
        elif isinstance(targets, Bits):
            symbols = (torch.rand(_SYMBOLS, inputs.size, generator=fixed) < targets.rate).to(self.device)
        else:
            return super().random_inputs(rows, length, seed)
        chosen = torch.randint(len(symbols), (rows, length), generator=torch.Generator().manual_seed(seed))
        return symbols.float()[chosen]

    def unlike(self, x: Inputs) -> Inputs:
        return self.random_inputs(len(x), x.shape[1], seed=1)

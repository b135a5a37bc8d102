"""h[t] = a[t] · h[t − 1] + w[t], channel by channel, in real or complex numbers."""

import math

import torch
from jaxtyping import Inexact
from torch import Tensor

from seqarena.nn.kernels.operation import Operation
from seqarena.nn.kernels.scan.own_steps import ScannedOperation, scan_own

Terms = Inexact[Tensor, "batch length channel"]
Carry = Inexact[Tensor, "batch channel"]


def linear_scan(a: Inexact[Tensor, "#batch #length channel"], w: Terms, first: Carry | None) -> Terms:
    """Every h. `first` is the one before the start."""
    operation = _complex if w.is_complex() else _real
    return operation(a.expand(w.shape), w, torch.zeros_like(w[:, 0]) if first is None else first)


def chunked_form(a: Terms, w: Terms, first: Carry) -> Terms:
    """All chunks run at once from zero. Each then adds what came before it, times its running product of a.

    The channels may have several axes.
    """
    length = w.shape[1]
    size = math.isqrt(length - 1) + 1

    def by_place(x: Terms) -> tuple[Inexact[Tensor, "batch chunk *channel"], ...]:
        return torch.cat([x, torch.zeros_like(x[:, : -length % size])], dim=1).unflatten(1, (-1, size)).unbind(2)

    (product, *factors), (local, *terms) = by_place(a), by_place(w)
    products, locals_ = [product], [local]
    for factor, term in zip(factors, terms, strict=True):
        products.append(factor * products[-1])
        locals_.append(factor * locals_[-1] + term)
    incoming = [first]
    for product, local in zip(products[-1].unbind(1)[:-1], locals_[-1].unbind(1), strict=False):
        incoming.append(product * incoming[-1] + local)
    h = torch.stack(locals_, dim=2) + torch.stack(products, dim=2) * torch.stack(incoming, dim=1)[:, :, None]
    return h.flatten(1, 2)[:, :length]


def _step(h: Carry, a: Carry, w: Carry) -> tuple[Carry, Carry]:
    h = a * h + w
    return h, h


_real = ScannedOperation("linear_scan", chunked_form, lambda a, w, first: scan_own(_step, [first], [a, w])[0])
_complex = Operation("complex_linear_scan", chunked_form, "seqarena.nn.kernels.fused.linear_scan")

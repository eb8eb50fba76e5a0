"""A step of AdamW, with the gradient clipped by its norm."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-3


def bytes_moved(z: Sizes, **_: object) -> int:
    return 32 * z["COUNT"]  # the gradient is too large for the cache, and is read twice


def make(z: Sizes) -> Arguments:
    n = z["COUNT"]
    unit = n**-0.5
    return {
        "grad": torch.randn(n) * 3 * unit,
        "rate": 1e-3,
        "step": 10.0,
        "param": torch.randn(n) * 0.02,
        "m": torch.randn(n) * 0.3 * unit,
        "v": (torch.rand(n) + 0.1) / n,
    }


def peer(
    z: Sizes, grad: Tensor, rate: float, step: float, param: Tensor, m: Tensor, v: Tensor
) -> Arguments:
    norm = torch.linalg.vector_norm(grad)
    g = grad * (1 / (norm + 1e-6)).clamp(max=1)
    m.lerp_(g, 0.1)
    v.mul_(0.95).addcmul_(g, g, value=0.05)
    param.mul_(1 - rate * 0.1).addcdiv_(
        m, (v / (1 - 0.95**step)).sqrt() + 1e-8, value=-rate / (1 - 0.9**step)
    )
    return {"norm": norm, "param": param, "m": m, "v": v}

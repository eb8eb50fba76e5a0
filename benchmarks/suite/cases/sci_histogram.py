"""A histogram, added to earlier counts."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 0


def make(z: Sizes) -> Arguments:
    return {
        "x": torch.randn(z["COUNT"]) * 1.5,
        "counts": torch.randint(100, (z["BINS"],), dtype=torch.int32),
    }


def peer(z: Sizes, x: Tensor, counts: Tensor) -> Arguments:
    return {"counts": counts.add_(torch.histc(x, z["BINS"], -4, 4).int())}

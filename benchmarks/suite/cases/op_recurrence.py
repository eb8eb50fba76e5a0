"""A cumulative product of each row."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-3


def make(z: Sizes) -> Arguments:
    return {"x": 1 + 0.01 * torch.randn(z["ROWS"], z["T"])}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": x.cumprod(1)}

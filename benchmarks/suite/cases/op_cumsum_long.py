"""A reversed cumulative sum of a few very long rows."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-3


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["ROWS"], z["T"])}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": x.flip(1).cumsum(1).flip(1)}

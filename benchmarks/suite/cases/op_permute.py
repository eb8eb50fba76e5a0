"""A permutation of three dimensions."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 0


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["A"], z["B"], z["C"])}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": x.permute(2, 1, 0).contiguous()}

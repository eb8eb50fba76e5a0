"""A softmax of very long rows."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    return {"x": (2 * torch.randn(z["ROWS"], z["D"])).bfloat16()}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": torch.softmax(x, 1)}

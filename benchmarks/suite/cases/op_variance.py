"""The standard deviation of each column."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    return {"x": (torch.randn(z["M"], z["N"]) * (0.5 + torch.rand(z["N"])) + 3).bfloat16()}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"deviation": x.std(0, correction=0)}

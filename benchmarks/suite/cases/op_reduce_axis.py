"""A sum over the middle of three dimensions."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["B"], z["M"], z["N"]).bfloat16()}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"y": x.sum(1)}

"""The sums of both the rows and the columns of a matrix."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-3


def make(z: Sizes) -> Arguments:
    return {"x": torch.randn(z["M"], z["N"]).bfloat16()}


def peer(z: Sizes, x: Tensor) -> Arguments:
    return {"rows": x.sum(1, dtype=torch.float32), "columns": x.sum(0, dtype=torch.float32)}

"""The sums of segments of rows."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 1e-4


def make(z: Sizes) -> Arguments:
    mass = (1.3 * torch.randn(z["GROUPS"]).double()).exp().cumsum(0)  # log-normal lengths
    first = torch.cat((torch.zeros(1), (mass / mass[-1] * z["ROWS"]).round())).int()
    return {"x": torch.randn(z["ROWS"], z["D"]), "first": first}


def peer(z: Sizes, x: Tensor, first: Tensor) -> Arguments:
    return {"total": torch.segment_reduce(x, "sum", offsets=first, unsafe=True)}

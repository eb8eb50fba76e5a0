"""The nearest centre of each point, as in k-means."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes

TOLERANCE = 2e-3


def operations(z: Sizes) -> int:
    return 2 * z["N"] * z["K"] * z["D"]


def make(z: Sizes) -> Arguments:
    return {
        "point": torch.randn(z["N"], z["D"]).half(),
        "centre": (torch.randn(z["K"], z["D"]) * 0.5).half(),
    }


def peer(z: Sizes, point: Tensor, centre: Tensor) -> Arguments:
    least, nearest = torch.addmm(centre.square().sum(1), point, centre.T, alpha=-2).min(1)
    return {"nearest": nearest.int(), "distance": least + point.float().square().sum(1)}

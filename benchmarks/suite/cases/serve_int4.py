"""A vector times a matrix of four-bit weights, packed as AWQ packs them."""

import torch
from torch import Tensor

from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    ints,
    normal,
)


def words(*shape: int) -> Tensor:
    return torch.randint(-(2**31), 2**31, shape).int()


def make(z: Sizes) -> Arguments:
    K, N, groups = z["K"], z["N"], z["K"] // z["GROUP"]
    return {
        "x": normal(z["M"], K, dtype=torch.float16),
        "packed": words(K, N // 8),
        "zeros": words(groups, N // 8),
        "scales": (0.002 + 0.004 * torch.rand(groups, N)).half(),
    }


def levels(packed: Tensor) -> Tensor:
    shifts = 4 * ints([0, 4, 1, 5, 2, 6, 3, 7])
    return ((packed[..., None] >> shifts) & 15).flatten(1)


def truth(z: Sizes, x: Tensor, packed: Tensor, zeros: Tensor, scales: Tensor) -> Arguments:
    centred = levels(packed).unflatten(0, (-1, z["GROUP"])) - levels(zeros)[:, None]
    return {"y": x.float() @ (centred * scales.float()[:, None]).flatten(0, 1)}

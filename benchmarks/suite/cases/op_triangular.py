"""The product of two lower triangular matrices."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes


def operations(z: Sizes) -> int:
    return z["N"] * (z["N"] + 1) * (z["N"] + 2) // 3


def bytes_moved(z: Sizes, a: Tensor, b: Tensor) -> int:
    return 2 * z["N"] * (z["N"] + 1) + 2 * z["N"] ** 2  # two triangles in, a square out


def make(z: Sizes) -> Arguments:
    return {
        "a": torch.randn(z["N"], z["N"]).tril().bfloat16(),
        "b": torch.randn(z["N"], z["N"]).tril().bfloat16(),
    }


def peer(z: Sizes, a: Tensor, b: Tensor) -> Arguments:
    return {"c": a @ b}

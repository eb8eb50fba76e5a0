"""A GEMM of 8-bit floats, with a scale for each row and each column."""

import torch
from torch import Tensor

from benchmarks.suite.parts import Arguments, Sizes, normal

RATE = 1600e12


def operations(z: Sizes) -> int:
    return 2 * z["M"] * z["K"] * z["N"]


def float8(*shape: int) -> Tensor:
    return normal(*shape, dtype=torch.float8_e4m3fn, scale=50)


def make(z: Sizes) -> Arguments:
    M, K, N = z["M"], z["K"], z["N"]
    return {
        "x": float8(M, K),
        "w": float8(N, K),
        "x_scale": 0.01 + 0.02 * torch.rand(M),
        "w_scale": 2e-4 + 4e-4 * torch.rand(N),
    }


def truth(z: Sizes, x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Arguments:
    return {"y": x.float() @ w.float().T * x_scale[:, None] * w_scale}


def peer(z: Sizes, x: Tensor, w: Tensor, x_scale: Tensor, w_scale: Tensor) -> Arguments:
    if not x.is_cuda:
        return truth(z, x, w, x_scale, w_scale)
    return {
        "y": torch._scaled_mm(x, w.T, x_scale[:, None], w_scale[None], out_dtype=torch.bfloat16)
    }

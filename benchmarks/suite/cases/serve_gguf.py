"""A matrix in GGUF's Q4_K blocks of 256 weights, times a vector."""

import torch
from torch import Tensor

from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    normal,
)


def make(z: Sizes) -> Arguments:
    blocks = z["N"], z["K"] // 256
    factors = ((0.5 + torch.rand(*blocks, 2)) * torch.tensor([8e-5, 6e-4])).half()
    x = normal(z["M"], z["K"], dtype=torch.float16)
    rest = torch.randint(256, (*blocks, 140), dtype=torch.uint8)
    return {"x": x, "w": torch.cat([factors.view(torch.uint8), rest], -1)}


def truth(z: Sizes, x: Tensor, w: Tensor) -> Arguments:
    """A block has two f16 factors, then eight scales and eight minima of six bits, then levels."""
    factors = w[..., :4].contiguous().view(torch.float16).float()
    a, b, c = w[..., 4:16].split(4, -1)
    scale = factors[..., :1] * torch.cat([a & 63, (c & 15) | (a >> 6 << 4)], -1)
    least = factors[..., 1:] * torch.cat([b & 63, (c >> 4) | (b >> 6 << 4)], -1)
    nibbles = w[..., 16:].unflatten(-1, (4, 32))
    level = torch.stack([nibbles & 15, nibbles >> 4], -2).flatten(2, 3)
    return {"y": x.float() @ (scale[..., None] * level - least[..., None]).flatten(1).T}

"""LoRA on the Q, K and V projections, where each request picks its adapter."""

import torch
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    ints,
    normal,
)


def bytes_moved(z: Sizes, down: Tensor, up: Tensor, adapter: Tensor, y: Tensor, **_: object) -> int:
    used = adapter[adapter >= 0]
    weights = len(used.unique()) * (down[0].nbytes + up[0].nbytes)
    return int(weights + len(used) * (2 * z["IN"] + 4 * y.shape[1]))


def make(z: Sizes) -> Arguments:
    adapters, rank, outputs = z["ADAPTERS"], z["RANK"], z["NQ"] + 2 * z["NKV"]
    return {
        "x": normal(z["B"], z["IN"]),
        "down": normal(adapters, 3 * rank, z["IN"], scale=z["IN"] ** -0.5),
        "up": normal(adapters, outputs, rank, scale=rank**-0.5),
        "gain": 1 + torch.rand(adapters),
        "adapter": ints(batches.lora_adapters(z)),
        "y": normal(z["B"], outputs),
    }


def peer(
    z: Sizes, x: Tensor, down: Tensor, up: Tensor, gain: Tensor, adapter: Tensor, y: Tensor
) -> Arguments:
    chosen = adapter.clamp(min=0)
    shrunk = torch.bmm(down[chosen], x[..., None])
    shrunk = (shrunk * (gain[chosen] * (adapter >= 0))[:, None, None]).to(x.dtype)
    ups = up[chosen].split([z["NQ"], z["NKV"], z["NKV"]], 1)
    expanded = [torch.bmm(*pair) for pair in zip(ups, shrunk.chunk(3, 1), strict=True)]
    return {"y": y.add_(torch.cat(expanded, 1)[..., 0])}

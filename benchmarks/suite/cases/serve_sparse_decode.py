"""MLA decode over K chosen tokens of a cache of 8-bit floats."""

import torch
from torch import Tensor

from benchmarks.suite import batches
from benchmarks.suite.parts import (
    Arguments,
    Sizes,
    hide,
    normal,
)


def picked(z: Sizes) -> int:
    return sum(min(length, z["K"]) for length in batches.sparse_lengths(z))


def field_bytes(z: Sizes) -> list[int]:
    """Of a row of the cache: the latent, its scales, and the rotary part."""
    return [z["DV"], z["DV"] // z["BLOCK"] * 4, 2 * z["DR"]]


def operations(z: Sizes) -> int:
    return 2 * picked(z) * z["H"] * (2 * z["DV"] + z["DR"])


def bytes_moved(z: Sizes, **_: object) -> int:
    for_each_sequence = 4 * z["K"] + 2 * z["H"] * (2 * z["DV"] + z["DR"])
    return picked(z) * sum(field_bytes(z)) + z["B"] * for_each_sequence


def make(z: Sizes) -> Arguments:
    tokens, lengths = z["TOKENS"], batches.sparse_lengths(z)
    index = torch.full((z["B"], z["K"]), -1, dtype=torch.int32)
    for b, own in enumerate(torch.randperm(tokens)[: sum(lengths)].split(lengths)):
        index[b, : len(own)] = own[: z["K"]]
    fields = (
        normal(tokens, z["DV"], dtype=torch.float8_e4m3fn, scale=50),
        0.01 + 0.02 * torch.rand(tokens, z["DV"] // z["BLOCK"]),
        normal(tokens, z["DR"]),
    )
    cache = torch.cat([field.view(torch.uint8) for field in fields], 1)
    return {
        "q": normal(z["B"], z["H"], z["DV"] + z["DR"]),
        "cache": cache,
        "index": index,
        "scale": 0.1,
    }


def truth(z: Sizes, q: Tensor, cache: Tensor, index: Tensor, scale: float) -> Arguments:
    fields = cache[index].split(field_bytes(z), -1)
    types = torch.float8_e4m3fn, torch.float32, torch.bfloat16
    latent, factor, rope = (
        field.contiguous().view(dtype).float() for field, dtype in zip(fields, types, strict=True)
    )
    kv = torch.cat([latent * factor.repeat_interleave(z["BLOCK"], -1), rope], -1)
    scores = hide(index[:, None] < 0, scale * q.float() @ kv.mT)
    return {"out": scores.softmax(-1) @ kv[..., : z["DV"]]}

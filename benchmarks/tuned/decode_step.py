"""examples/graphs/decode_step.yaml on PyTorch tensors: its arguments, and what it must compute."""

import math
from collections.abc import Sequence

import torch

from benchmarks import measure, toolchain
from benchmarks.measure import Arguments

SOURCE = toolchain.ROOT / "examples/graphs/decode_step.yaml"
HIDDEN, KV_HEADS, GROUP, SIZE, PAGE = 4096, 8, 4, 128, 16
THETA, EPSILON = 500_000, 1e-5


def make_arguments(lengths: Sequence[int]) -> Arguments:
    """Each length counts the new token."""
    batch, most_pages = len(lengths), math.ceil(max(lengths) / PAGE)
    pages = batch * most_pages
    table = torch.randperm(pages, device="cuda").view(batch, most_pages)
    position = torch.tensor(lengths, device="cuda") - 1
    slot = table[torch.arange(batch, device="cuda"), position // PAGE] * PAGE + position % PAGE
    return {
        "hidden": measure.normal(batch, HIDDEN),
        "gain": measure.normal(HIDDEN),
        "w_qkv": measure.normal(KV_HEADS * (GROUP + 2) * SIZE, HIDDEN) / math.sqrt(HIDDEN),
        "w_out": measure.normal(HIDDEN, KV_HEADS * GROUP * SIZE) / math.sqrt(HIDDEN),
        "position": position.int(),
        "slot": slot.int(),
        "length": position.int() + 1,
        "table": table.int(),
        "out": measure.unwritten(batch, HIDDEN),
        "k_cache": measure.normal(pages, PAGE, KV_HEADS, SIZE),
        "v_cache": measure.normal(pages, PAGE, KV_HEADS, SIZE),
    }


def rounded(values: torch.Tensor) -> torch.Tensor:
    """As a temporary holds them."""
    return values.bfloat16().float()


def rotate(heads: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
    exponents = torch.arange(SIZE // 2, device=heads.device, dtype=torch.float64) / (SIZE // 2)
    angles = position[:, None, None] * THETA**-exponents
    cosine, sine = angles.cos().float(), angles.sin().float()
    low, high = heads.chunk(2, dim=-1)
    return rounded(torch.cat([low * cosine - high * sine, high * cosine + low * sine], dim=-1))


def reference(arguments: Arguments) -> Arguments:
    """The output and both caches after one call, in f32."""
    hidden, position = arguments["hidden"].float(), arguments["position"]
    scale = (hidden.square().mean(dim=1, keepdim=True) + EPSILON).rsqrt()
    normed = rounded(hidden * scale * arguments["gain"].float())
    heads = rounded(normed @ arguments["w_qkv"].float().T).unflatten(1, (-1, SIZE))
    q, k, v = heads.split([KV_HEADS * GROUP, KV_HEADS, KV_HEADS], dim=1)
    caches = {name: arguments[name].float() for name in ("k_cache", "v_cache")}
    for cache, new in zip(caches.values(), (rotate(k, position), v), strict=True):
        cache.flatten(0, 1)[arguments["slot"].long()] = new

    attended = []
    for query, pages, length in zip(
        rotate(q, position), arguments["table"].long(), arguments["length"].tolist(), strict=True
    ):
        keys, values = (cache[pages].flatten(0, 1)[:length] for cache in caches.values())
        scores = torch.einsum("hgd,thd->hgt", query.unflatten(0, (KV_HEADS, GROUP)), keys)
        weights = (scores / math.sqrt(SIZE)).softmax(dim=-1)
        attended.append(torch.einsum("hgt,thd->hgd", weights, values).flatten())
    return caches | {"out": rounded(torch.stack(attended)) @ arguments["w_out"].float().T}


def error(arguments: Arguments, wanted: Arguments) -> float:
    """The worst of any row of the output, and of any page of the caches."""
    return max(measure.relative_error(arguments[name], wanted[name]) for name in wanted)

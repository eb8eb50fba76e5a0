"""What several cases share. Tensors are made on PyTorch's default device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from benchmarks.measure import Arguments as Arguments
from benchmarks.suite import batches
from benchmarks.suite.sizes import Sizes as Sizes


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1.0) -> Tensor:
    return (torch.randn(*shape) * scale).to(dtype)


def ints(values: Sequence[object]) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def paging(z: Sizes, lengths: Sequence[int]) -> Arguments:
    """The arguments of paged attention, other than its queries and caches."""
    table = batches.page_table(lengths, z["PAGE"])
    return {"table": ints(table), "length": ints(lengths), "scale": z["D"] ** -0.5}


def attention_bytes(z: Sizes, q: Tensor, tokens: int) -> int:
    """The keys and values of that many tokens, the queries and the results."""
    return 4 * tokens * z["HKV"] * z["D"] + 4 * int(q.numel())


def cached_rows(cache: Tensor, pages: Tensor, length: int) -> Tensor:
    """The first rows of these pages, in f32."""
    return cache[pages.long()].flatten(0, 1)[:length].float()


def attend(
    q: Tensor, k: Tensor, v: Tensor, scale: float, edit: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """q is [query, head, column]; k and v are [token, KV head, column].

    `edit` changes the scores, which are [KV head, head of its group, query, token].
    """
    grouped = q.float().unflatten(1, (k.shape[1], -1))
    scores = scale * torch.einsum("ihgd,thd->hgit", grouped, k)
    weights = (edit(scores) if edit else scores).softmax(-1)
    return torch.einsum("hgit,thd->ihgd", weights, v).flatten(1, 2)


def hide(hidden: Tensor, scores: Tensor) -> Tensor:
    return scores.masked_fill(hidden, -torch.inf)


def route_tokens(z: Sizes, skew: float) -> Arguments:
    """Each token's TOP rows, sorted by expert. `skew` makes some experts popular."""
    logits = torch.randn(z["T"], z["E"]) + skew * torch.randn(z["E"])
    best, chosen = logits.topk(z["TOP"])
    expert = chosen.flatten()
    return {
        "first": (expert < torch.arange(z["E"] + 1)[:, None]).sum(1).int(),
        "route": expert.argsort(stable=True).int(),
        "share": best.softmax(1).flatten(),
    }

"""What dfc is told of each case's full call, beside its sizes: the scalars and the index tensors.

This needs no PyTorch. So where PyTorch draws a tensor, the workload has another draw from the same
distribution, as a user's would. Tensors of more than 280,000 elements are left out.
"""

import random
from collections.abc import Callable, Sequence

from benchmarks.suite import batches
from benchmarks.suite.sizes import Sizes

Workload = dict[str, object]


def paged(z: Sizes, lengths: Sequence[int]) -> Workload:
    table = batches.page_table(lengths, z["PAGE"])
    return {"scale": z["D"] ** -0.5, "length": lengths, "table": table}


def distinct(count: int, among: int, start: int = 0) -> list[int]:
    return random.Random(0).sample(range(start, start + among), count)


def uniform(count: int, low: int, high: int) -> list[int]:
    return random.Random(0).choices(range(low, high), k=count)


def cascade(z: Sizes) -> Workload:
    lengths = batches.cascade_lengths(z)
    prefix = distinct(z["SHARED"], z["SHARED"], batches.page_count(lengths, z["PAGE"]))
    return paged(z, lengths) | {"prefix": prefix}


def mixed(z: Sizes) -> Workload:
    first = batches.offsets(batches.mixed_new_tokens(z))
    return paged(z, batches.mixed_lengths(z)) | {"first": first}


def routed(z: Sizes, skew: float) -> Workload:
    """Each token takes the TOP experts of the greatest logits. `skew` makes some popular."""
    draw, experts = random.Random(0), range(z["E"])
    popularity = [draw.gauss(0, skew) for _ in experts]
    choices = []
    for _ in range(z["T"]):
        logits = [draw.gauss(mean, 1) for mean in popularity]
        choices += sorted(experts, key=logits.__getitem__, reverse=True)[: z["TOP"]]
    return {
        "first": batches.offsets(map(choices.count, experts)),
        "route": sorted(range(len(choices)), key=choices.__getitem__),
    }


def segments(z: Sizes) -> Workload:
    draw = random.Random(0)
    mass = batches.offsets(round(1e6 * draw.lognormvariate(0, 1.3)) for _ in range(z["GROUPS"]))
    return {"first": [round(before / mass[-1] * z["ROWS"]) for before in mass]}


def sparse(z: Sizes) -> Workload:
    tokens = iter(distinct(z["B"] * z["K"], z["TOKENS"]))
    lengths = batches.sparse_lengths(z)
    index = [[next(tokens) if k < length else -1 for k in range(z["K"])] for length in lengths]
    return {"scale": 0.1, "index": index}


def zipf_tokens(z: Sizes) -> Workload:
    draw, by_rank = random.Random(0), distinct(z["V"], z["V"])
    return {"token": [by_rank[int(z["V"] ** draw.random()) - 1] for _ in range(z["T"])]}


def model(z: Sizes) -> Workload:
    return {"token": uniform(z["B"], 0, z["VOCAB"])}


WORKLOADS: dict[str, Callable[[Sizes], Workload]] = {
    "model_llama1b_b1": model,
    "model_llama8b_b32": model,
    "model_smol_b1": model,
    "sci_segment": segments,
    "serve_cascade": cascade,
    "serve_conv1d": lambda z: {
        "first": batches.prompt_offsets(z),
        "slot": distinct(z["B"], z["SLOTS"]),
    },
    "serve_delta_prefill": lambda z: {"scale": z["DK"] ** -0.5, "first": batches.scan_offsets(z)},
    "serve_draft": lambda z: paged(z, batches.draft_lengths(z)),
    "serve_fp4": lambda z: routed(z, 0.5),
    "serve_lora": lambda z: {"adapter": batches.lora_adapters(z)},
    "serve_mixed": mixed,
    "serve_moe_prefill": lambda z: routed(z, 0.3),
    "serve_sample": lambda z: {"top_k": uniform(z["B"], 10, z["MOST"] + 1)},
    "serve_select": lambda z: {"length": batches.select_lengths(z)},
    "serve_short_decode": lambda z: paged(z, batches.short_lengths(z)),
    "serve_sparse_decode": sparse,
    "serve_ssd_prefill": lambda z: {"first": batches.scan_offsets(z)},
    "serve_state_step": lambda z: {"scale": z["DK"] ** -0.5, "slot": distinct(z["B"], z["SLOTS"])},
    "serve_window_prefill": lambda z: {"scale": z["D"] ** -0.5, "first": batches.prompt_offsets(z)},
    "train_adamw": lambda z: {"rate": 1e-3, "step": 10.0},
    "train_embedding_bwd": zipf_tokens,
    "train_linear_ce": lambda z: {"label": uniform(z["T"], 0, z["V"])},
}

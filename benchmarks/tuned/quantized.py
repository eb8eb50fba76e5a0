"""Products of bf16 rows with weights of four or eight bits, beside cuBLAS on bf16 weights."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned.programs import QUANTIZED, Quantized

N, K, GROUP = Quantized.N, Quantized.K, Quantized.GROUP
FEWEST_COMPUTE_BOUND = 256


def widened(w: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    packed = w.dtype == torch.uint8
    levels = torch.stack([w & 15, w >> 4], dim=2).flatten(1).float() - 8 if packed else w.float()
    return (levels * scale.float().repeat_interleave(GROUP, dim=1)).bfloat16()


def jobs_of(name: str) -> Iterator[Job]:
    bits, rows = QUANTIZED[name].bits, QUANTIZED[name].rows
    a, scale = normal(rows, K), normal(N, K // GROUP)
    w = torch.randint(256, (N, K * bits // 8), dtype=torch.uint8, device="cuda")
    w = w if bits == 4 else w.view(torch.int8)
    wanted = a.float() @ widened(w, scale).float().T
    yield Job(
        f"{rows} x {N} x {K}",
        {"a": a, "w": w, "scale": scale, "c": unwritten(rows, N)},
        lambda found: relative_error(found["c"], wanted),
        a.nbytes + w.nbytes + scale.nbytes,
        operations=2 * rows * N * K if rows >= FEWEST_COMPUTE_BOUND else 0,
        peers={"cuBLAS, bf16 weights": on_wide_weights},
    )


def on_wide_weights(arguments: Arguments) -> Callable[[], object]:
    wide = widened(arguments["w"], arguments["scale"])
    return partial(torch.mm, arguments["a"], wide.T, out=arguments["c"])

"""GEMM and causal prefill, which the tensor cores bound, beside cuBLAS and cuDNN."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned.programs import GEMMS, PREFILL

SEQUENCES, TOKENS, HEADS, HEAD_SIZE = PREFILL.sequences, PREFILL.tokens, 32, 128


def gemm_jobs(m: int, n: int, k: int) -> Iterator[Job]:
    a, w, bias = normal(m, k), normal(n, k), normal(n, dtype=torch.float32)
    product = a.float() @ w.float().T

    def error(found: Arguments) -> float:
        if "product" in found:
            return relative_error(found["product"], product)
        return relative_error(found["c"], (product + bias).relu())

    arguments = {"a": a, "w": w, "bias": bias, "c": unwritten(m, n)}
    size = a.nbytes + w.nbytes + bias.nbytes
    peers = {"cuBLAS, no epilogue": bare_product}
    yield Job(f"{m} x {n} x {k}", arguments, error, size, operations=2 * m * n * k, peers=peers)


def bare_product(arguments: Arguments) -> Callable[[], object]:
    arguments["product"] = arguments["c"]
    return partial(torch.mm, arguments["a"], arguments["w"].T, out=arguments["c"])


def attend(backend: SDPBackend, *inputs: torch.Tensor) -> torch.Tensor:
    """From [token, head, column] to [sequence, token, head, column]."""
    q, k, v = (x.unflatten(0, (SEQUENCES, TOKENS)).transpose(1, 2) for x in inputs)
    with sdpa_kernel(backend):
        return scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


def prefill_jobs() -> Iterator[Job]:
    shape = (SEQUENCES * TOKENS, HEADS, HEAD_SIZE)
    inputs = {name: normal(*shape) for name in "qkv"}
    # Head by head, since the scores of all would take 8 GiB.
    heads = ([x[:, h : h + 1].float() for x in inputs.values()] for h in range(HEADS))
    wanted = torch.cat([attend(SDPBackend.MATH, *head) for head in heads], dim=2).view(shape)
    first = torch.tensor(PREFILL.first, dtype=torch.int32, device="cuda")
    yield Job(
        f"{SEQUENCES} x {TOKENS}",
        inputs | {"first": first, "scale": HEAD_SIZE**-0.5, "out": unwritten(*shape)},
        lambda found: relative_error(found["out"].reshape(shape), wanted),
        sum(x.nbytes for x in inputs.values()),
        operations=2 * SEQUENCES * HEADS * TOKENS * TOKENS * HEAD_SIZE,
        peers={
            "cuDNN": partial(torch_prefill, SDPBackend.CUDNN_ATTENTION),
            "torch flash": partial(torch_prefill, SDPBackend.FLASH_ATTENTION),
        },
    )


def torch_prefill(backend: SDPBackend, arguments: Arguments) -> Callable[[], None]:
    return lambda: arguments.update(out=attend(backend, *(arguments[name] for name in "qkv")))


def jobs_of(name: str) -> Iterator[Job]:
    return gemm_jobs(*GEMMS[name]) if name in GEMMS else prefill_jobs()

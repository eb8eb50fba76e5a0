"""The stage graphs, against the time to read their weights: experts, and a dense MLP."""

import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch.nn.functional import silu

from benchmarks.measure import Arguments, Job, normal, relative_error, unwritten
from benchmarks.tuned.programs import EXPERT_LAYERS, EXPERTS, ROUTED, TOP, Layer

BLOCK = 128
LAYERS = ("gate", "up", "down")


def choose_experts(tokens: int, routing: str) -> torch.Tensor:
    """The expert of each row, before the rows are sorted."""
    rows = torch.arange(tokens * TOP, device="cuda")
    if routing == "random":
        return torch.randn(tokens, EXPERTS, device="cuda").topk(TOP).indices.flatten()
    return {"even": rows % EXPERTS, "one": rows * 0 + 5, "half": rows * 2 % EXPERTS}[routing]


def error_of_sum(found: torch.Tensor, once: torch.Tensor) -> float:
    """For a result that started at zero, and that every call has added to."""
    calls = float((found.float() * once).sum() / (once * once).sum())
    return relative_error(found, once * max(round(calls), 1)) if math.isfinite(calls) else math.inf


def gated(
    x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, down: torch.Tensor
) -> torch.Tensor:
    return (silu(x @ gate.float().T) * (x @ up.float().T)) @ down.float().T


def weights_of(arguments: Arguments, layer: str, expert: int) -> torch.Tensor:
    weights = arguments[f"w_{layer}"][expert].float()
    if f"s_{layer}" not in arguments:
        return weights
    scales = arguments[f"s_{layer}"][expert]
    return weights * scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)


def make_experts(layer: Layer) -> Arguments:
    """The tokens and the weights."""
    arguments: Arguments = {"x": normal(layer.tokens, layer.hidden) / layer.hidden**0.5}
    for name in LAYERS:
        n, k = (layer.hidden, layer.width) if name == "down" else (layer.width, layer.hidden)
        dtype = torch.float8_e4m3fn if layer.float8 else torch.bfloat16
        arguments[f"w_{name}"] = normal(EXPERTS, n, k, dtype=dtype)
        if layer.float8:
            scales = torch.rand(EXPERTS, n // BLOCK, k // BLOCK, device="cuda")
            arguments[f"s_{name}"] = scales + 0.5
    return arguments


def run_experts(arguments: Arguments) -> tuple[torch.Tensor, torch.Tensor, int]:
    """Each row's result, each token's, and the bytes of the weights that were used."""
    edges, tokens = arguments["first"].tolist(), arguments["token"].long()
    used = [e for e in range(EXPERTS) if edges[e] < edges[e + 1]]
    rows = torch.cat(
        [
            gated(
                arguments["x"][tokens[edges[e] : edges[e + 1]]].float(),
                *(weights_of(arguments, name, e) for name in LAYERS),
            )
            for e in used
        ]
    )
    sums = torch.zeros_like(arguments["x"], dtype=torch.float32)
    sums.index_add_(0, tokens, rows * arguments["share"][:, None])
    return rows, sums, sum(arguments[f"w_{name}"][0].nbytes for name in LAYERS) * len(used)


def sort_rows(choices: torch.Tensor, weight: torch.Tensor) -> Arguments:
    experts, order = choices.flatten().sort(stable=True)
    first = torch.searchsorted(experts, torch.arange(EXPERTS + 1, device="cuda"))
    return {"first": first.int(), "token": (order // TOP).int(), "share": weight.flatten()[order]}


def expert_jobs(layer: Layer, routing: str = "random") -> Iterator[Job]:
    choices = choose_experts(layer.tokens, routing)
    arguments = make_experts(layer) | sort_rows(
        choices, torch.rand(len(choices), device="cuda") + 0.1
    )
    rows, wanted, size = run_experts(arguments)
    arguments["y"] = torch.zeros_like(wanted)

    def error(found: Arguments) -> float:
        if "rows" in found:
            return relative_error(found["rows"], rows)
        return error_of_sum(found["y"], wanted)

    peers = {} if layer.float8 else {"torch._grouped_mm": grouped_products}
    yield Job(f"{layer.tokens}, {routing}", arguments, error, size, peers=peers)


def grouped_products(arguments: Arguments) -> Callable[[], None]:
    """Gate and up are one product. Gathering the rows and adding them up are left out."""
    rows, ends = arguments["x"][arguments["token"].long()], arguments["first"][1:].clone()
    both = torch.cat([arguments["w_gate"], arguments["w_up"]], dim=1).mT

    def call() -> None:
        gate, up = torch._grouped_mm(rows, both, offs=ends).chunk(2, dim=1)
        arguments["rows"] = torch._grouped_mm(silu(gate) * up, arguments["w_down"].mT, offs=ends)

    return call


def routed(logits: torch.Tensor) -> Arguments:
    """What the two routing kernels compute."""
    best, expert = logits.topk(TOP)
    weight = best.softmax(dim=1)
    return {"expert": expert.int(), "weight": weight} | sort_rows(expert, weight)


def routing_jobs(layer: Layer, reads: Sequence[str], writes: Sequence[str]) -> Iterator[Job]:
    logits = normal(layer.tokens, EXPERTS, dtype=torch.float32)
    cleared = torch.zeros(layer.tokens, layer.hidden, device="cuda")
    wanted = routed(logits) | {"logits": logits, "y": cleared}
    arguments = {name: wanted[name] for name in reads}
    arguments |= {name: torch.full_like(wanted[name], -1) for name in writes}

    def error(found: Arguments) -> float:
        return max(float((found[n] - wanted[n]).abs().nan_to_num(math.inf).max()) for n in writes)

    yield Job(f"{layer.tokens}", arguments, error, sum(x.nbytes for x in arguments.values()))


def layer_jobs(layer: Layer) -> Iterator[Job]:
    arguments = make_experts(layer)
    arguments["logits"] = normal(layer.tokens, EXPERTS, dtype=torch.float32)
    _, wanted, size = run_experts(arguments | routed(arguments["logits"]))
    arguments["y"] = unwritten(*wanted.shape, dtype=torch.float32)
    yield Job(f"{layer.tokens}", arguments, lambda found: relative_error(found["y"], wanted), size)


def mlp_jobs(rows: int, hidden: int = 4096, width: int = 14336) -> Iterator[Job]:
    x = normal(rows, hidden) / hidden**0.5
    weights = [normal(width, hidden), normal(width, hidden), normal(hidden, width)]
    wanted = gated(x.float(), *weights)
    arguments = {f"w_{name}": w for name, w in zip(LAYERS, weights, strict=True)}
    yield Job(
        f"{rows} rows",
        arguments | {"x": x, "y": unwritten(rows, hidden)},
        lambda found: relative_error(found["y"], wanted),
        sum(w.nbytes for w in weights),
        peers={"cuBLAS": three_products},
    )


def three_products(arguments: Arguments) -> Callable[[], None]:
    x, (gate, up, down) = arguments["x"], (arguments[f"w_{name}"].T for name in LAYERS)
    return lambda: arguments.update(y=(silu(x @ gate) * (x @ up)) @ down)


def jobs_of(name: str) -> Iterator[Job]:
    if name in EXPERT_LAYERS:
        return expert_jobs(EXPERT_LAYERS[name])
    if name == "mlp":
        return mlp_jobs(16)
    layer, choices = Layer(ROUTED[name].tokens), ["expert", "weight"]
    if ROUTED[name].part == "top-k":
        return routing_jobs(layer, ["logits"], [*choices, "y"])
    if ROUTED[name].part == "sort":
        return routing_jobs(layer, choices, ["first", "token", "share"])
    return layer_jobs(layer)

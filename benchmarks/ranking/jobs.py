"""Their arguments, right answers and peers."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.measure import Arguments, Job, normal
from benchmarks.ranking.programs import RANKINGS, Ranking


def by_torch(ranking: Ranking, x: torch.Tensor) -> object:
    if ranking.first:
        return x.kthvalue(ranking.columns - ranking.first)
    return x.sort(descending=True) if ranking.places == ranking.columns else x.topk(ranking.places)


def jobs_of(name: str) -> Iterator[Job]:
    ranking = RANKINGS[name]
    x = normal(ranking.rows, ranking.columns, dtype=torch.float32)
    places = slice(ranking.first, ranking.first + ranking.places)
    values, positions = (part[:, places] for part in x.sort(descending=True, stable=True))
    wanted = {"value": values, "position": positions.int()}
    if not ranking.with_positions:
        del wanted["position"]

    def peer(arguments: Arguments) -> Callable[[], object]:
        return partial(by_torch, ranking, arguments["x"])

    yield Job(
        f"{ranking.rows} x {ranking.columns}",
        {"x": x} | {key: torch.zeros_like(part.contiguous()) for key, part in wanted.items()},
        lambda found: float(not all(torch.equal(found[key], wanted[key]) for key in wanted)),
        x.nbytes,
        copies_bytes=ranking.places == ranking.columns,
        peers={"torch": peer},
        checks_peers=False,  # PyTorch leaves the order of ties open
    )

"""The one way to time: back-to-back calls in a CUDA graph, on data that is not in the L2 cache."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

ROUND_BYTES = 400_000_000
MOST_COPIES, MOST_MEMORY = 1024, 8_000_000_000
CALLS = 10
REPLAYS, FEWEST_REPLAYS = 15, 3
# Slow kernels get fewer calls and replays.
SLOW_CALL_MILLISECONDS, REPLAYS_MILLISECONDS = 2, 250

Calls = Sequence[Callable[[], object]]


@dataclass(frozen=True)
class Timing:
    microseconds: float  # of a call, in the median replay
    spread: float  # the replays' interquartile range over their median
    graph: torch.cuda.CUDAGraph


def count_copies(bytes_touched: int, bytes_held: int) -> int:
    """Of a call's tensors, so that a round over them leaves none in the cache."""
    wanted = math.ceil(ROUND_BYTES / bytes_touched)
    return max(2, min(wanted, MOST_COPIES, MOST_MEMORY // bytes_held))


def capture(calls: Calls) -> torch.cuda.CUDAGraph:
    """The current stream must not be the default one, and each kernel must have run before."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    try:
        for call in calls:
            call()
    finally:
        graph.capture_end()
    return graph


def milliseconds_of(calls: Calls) -> list[float]:
    """Queues them all without waiting. The first goes twice, so that the host gets ahead."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(calls) + 1)]
    for call, event in zip([calls[0], *calls], events, strict=True):
        call()
        event.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def time_in_turn(contenders: Sequence[Calls]) -> list[Timing]:
    """Each contender has a call for each copy of the tensors.

    Their replays alternate, so that all see the same clocks and temperature.
    """
    slowest = max(milliseconds_of(calls[:1])[0] for calls in contenders)
    copies = len(contenders[0])
    rounds = math.ceil(CALLS / copies) if slowest < SLOW_CALL_MILLISECONDS else 1
    graphs = [capture(list(calls) * rounds) for calls in contenders]

    replay = max(milliseconds_of([graph.replay for graph in graphs]))
    replays = max(FEWEST_REPLAYS, min(REPLAYS, int(REPLAYS_MILLISECONDS / replay)))
    times = milliseconds_of([graph.replay for graph in graphs] * replays)
    timings = []
    for turn, graph in enumerate(graphs):
        low, median, high = statistics.quantiles(times[turn :: len(graphs)], method="inclusive")
        timings.append(Timing(1000 * median / (rounds * copies), (high - low) / median, graph))
    return timings

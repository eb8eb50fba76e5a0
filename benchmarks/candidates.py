"""Holds the cost model's pick for a decode to the fastest of the legal candidates, on each batch.

Each candidate is compiled once, with the example's workload. The pick is the scheduler's for the
batch's own lengths and the same tiles.
"""

import json
import math
import statistics
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from benchmarks import toolchain
from benchmarks.builds import Build, pins
from benchmarks.catalog import Case
from benchmarks.results import Result
from benchmarks.tuned.programs import Batches


class Candidates:
    def __init__(
        self, case: Case, plain: Build, batches: Batches, folder: Path, pool: Executor
    ) -> None:
        self.dfc = plain.dfc
        program, place = case.program(), folder / case.name / "pick"
        self.program = toolchain.write_program(program, place)
        chosen = toolchain.compile_program(self.dfc, program, place, plain.flags).artifact()
        self.flags = [*plain.flags, *pins(chosen["schedule"]["selected"])]
        self.default = chosen["scheduler"]["selected"]
        self.schedulers = dict(zip(batches, pool.map(self.schedule, batches.values()), strict=True))

    def schedule(self, lengths: Sequence[int]) -> Any:
        batch = [f"--arg=B={len(lengths)}", f"--arg=length={list(lengths)}"]
        plan = toolchain.run(self.dfc, "plan", *self.program, *self.flags, *batch).stdout
        return json.loads(plan)["scheduler"]

    def modelled_times(self, batch: str) -> dict[str, float]:
        legal = [one for one in self.schedulers[batch]["candidates"] if one["legal"]]
        return {one["id"]: one["cost_us"] - one["imbalance_us"] for one in legal}

    def names(self) -> list[str]:
        return sorted({name for batch in self.schedulers for name in self.modelled_times(batch)})

    def builds(self) -> list[Build]:
        return [
            Build("candidate", name, self.dfc, [*self.flags, f"--schedule=candidate={name}"])
            for name in self.names()
        ]

    def print_comparison(self, result: Result) -> None:
        """A candidate that is wrong, or failed, takes an infinite time."""
        models = {batch: self.modelled_times(batch) for batch in self.schedulers}
        times = {
            batch: {name: result.times("candidate", name).get(batch, math.inf) for name in model}
            for batch, model in models.items()
        }
        print(f"\n{'measured / modelled us':<38}" + "".join(f"{name[-15:]:>16}" for name in times))
        for name in self.names():
            cells = [
                f"{times[batch][name]:.1f} / {model[name]:.1f}" if name in model else ""
                for batch, model in models.items()
            ]
            print(f"{name:<38}" + "".join(f"{cell:>16}" for cell in cells))
        picks, defaults = [], []
        for batch, column in times.items():
            fastest, pick = min(column, key=column.__getitem__), self.schedulers[batch]["selected"]
            best = column[fastest]
            picks.append(column[pick] / best - 1)
            defaults.append(column[self.default] / best - 1)
            print(f"{batch:<18}{fastest:<34}{best:8.1f} us   pick {pick} {picks[-1]:+.1%}")
        excess = statistics.mean(picks)
        print(f"the model's pick takes {excess:.2%} longer than the fastest, in the mean")
        print(f"the example's pick, {self.default}, {statistics.mean(defaults):.2%}\n", flush=True)

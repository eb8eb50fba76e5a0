"""Fits constants of the cost model to the times that `python3 -m benchmarks --json` saved.

It needs no GPU. Each round compiles the cases again with one constant changed at a time, and takes
a Gauss-Newton step on the logarithms of the constants and of the times.
"""

import argparse
import json
import math
import os
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import catalog, report, results, toolchain
from benchmarks.results import Result

DEFAULTS = toolchain.ROOT / "policy-records/h100.json"
# Those that `dfc tune --calibrate` does not measure, and that are no fact of the architecture.
FITTED = (
    "arithmetic_cycles,atomic_cycles,barrier_cycles,exchange_cycles,fold_slowdown,gather_requests,"
    "product_cycles,run_overhead_bytes,shuffle_cycles,store_slowdown,unbuffered_elements"
)
PROBE = 1.1  # the factor by which a constant is changed to find its effect
DAMPING = 0.02  # keeps a constant on which the times hardly depend near its value
LONGEST_STEP = math.log(2)
HALVINGS = 3  # of a step that does not gain

Constants = Mapping[str, float]
Errors = dict[str, float]  # by case: the logarithm of the measured time over the modelled one


@dataclass
class Fit:
    dfc: Path
    flags: Sequence[str]
    model: Any  # the cost model's file
    timed: Sequence[Result]

    def file_with(self, constants: Constants) -> str:
        return json.dumps(self.model | {"constants": constants}, indent=2, sort_keys=True) + "\n"

    def error_of(self, result: Result, constants: Constants) -> float | None:
        """None if these constants choose other code than was timed."""
        with tempfile.TemporaryDirectory() as scratch:
            model, folder = Path(scratch, "model.json"), Path(scratch, "out")
            model.write_text(self.file_with(constants))
            flags = [*self.flags, "--no-cache", f"--cost-model={model}"]
            program = catalog.CASES[result.case].program()
            compiled = toolchain.compile_program(self.dfc, program, folder, flags)
            modelled = compiled.modelled_microseconds()
            if not modelled or compiled.code() != result.builds["dfc auto"]["code"]:
                return None
        (measured,) = result.times("dfc", "auto").values()
        return math.log(measured / modelled)

    def errors(self, constants: Constants) -> Errors:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = pool.map(lambda result: self.error_of(result, constants), self.timed)
        pairs = zip(self.timed, found, strict=True)
        return {result.case: error for result, error in pairs if error is not None}

    def step(self, constants: Constants, errors: Errors, names: Sequence[str]) -> Constants:
        """By name, what to add to each constant's logarithm."""
        slopes = np.zeros((len(errors), len(names)))
        for column, name in enumerate(names):
            probed = self.errors({**constants, name: constants[name] * PROBE})
            gains = [error - probed.get(case, error) for case, error in errors.items()]
            slopes[:, column] = np.array(gains) / math.log(PROBE)
        curvature = slopes.T @ slopes + DAMPING * np.eye(len(names))
        step = np.linalg.solve(curvature, slopes.T @ np.array(list(errors.values())))
        return dict(zip(names, np.clip(step, -LONGEST_STEP, LONGEST_STEP).tolist(), strict=True))

    def improve(
        self, constants: Constants, errors: Errors, names: Sequence[str]
    ) -> tuple[Constants, Errors] | None:
        """A case that gets other code leaves the fit, since its time is no longer known."""
        step = self.step(constants, errors, names)
        for halvings in range(HALVINGS + 1):
            moved = {name: constants[name] * math.exp(step[name] / 2**halvings) for name in names}
            trial = {**constants, **{name: float(f"{value:.4g}") for name, value in moved.items()}}
            found = self.errors(trial)
            kept = {case: found.get(case, error) for case, error in errors.items()}
            if typical_factor(kept) < typical_factor(errors):
                return trial, {case: found[case] for case in errors if case in found}
        return None


def typical_factor(errors: Errors) -> float:
    """The root mean square, as a factor."""
    return math.exp(math.sqrt(sum(error**2 for error in errors.values()) / len(errors)))


def print_errors(title: str, errors: Errors) -> None:
    print(f"{title}: off by a factor of {typical_factor(errors):.3f} on {len(errors)} cases")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python3 -m benchmarks.fit", description=__doc__)
    add = parser.add_argument
    add("results", type=Path, nargs="+", help="what the runner's --json saved")
    add("-o", "--output", type=Path, required=True, help="the fitted cost model")
    add("--cost-model", type=Path, default=DEFAULTS, help="the one that the run compiled with")
    add("--dfc", type=Path, default=toolchain.ROOT / "build/dfc", help="the run's compiler")
    add("--flags", type=shlex.split, default=[], help="the run's others, such as --target")
    add("--constants", default=FITTED, metavar="NAME,...", help="those to fit")
    add("--rounds", type=int, default=3, help="the most steps to take (3)")
    return parser


def main() -> None:
    parser = make_parser()
    options = parser.parse_args()
    model = json.loads(options.cost_model.read_text())
    constants: Constants = json.loads(DEFAULTS.read_text())["constants"] | model["constants"]
    names = list(dict.fromkeys(options.constants.split(",")))
    if unknown := set(names) - set(constants):
        parser.error(f"the cost model has no constant '{min(unknown)}'")
    saved = [result for path in options.results for result in results.load(path)]
    timed = [result for result in saved if report.modelled_time(result, "auto")]
    fit = Fit(options.dfc.resolve(), options.flags, model, timed)
    errors, start = fit.errors(constants), constants
    if not errors:
        parser.error("no case compiles as it was timed: give the run's --dfc and --cost-model")
    print_errors("before", errors)
    for number in range(1, options.rounds + 1):
        if not (better := fit.improve(constants, errors, names)):
            break
        constants, errors = better
        print_errors(f"round {number}", errors)
    for name in names:
        print(f"{name}: {start[name]:g} -> {constants[name]:g}")
    if changed := sorted({result.case for result in timed} - set(errors)):
        print(f"these now get other code, so time them again: {' '.join(changed)}")
    model["source"] += f"; fitted to {len(errors)} benchmarks on {timed[0].device}"
    options.output.write_text(fit.file_with(constants))


if __name__ == "__main__":
    try:
        main()
    except (toolchain.BuildError, OSError, json.JSONDecodeError) as failure:
        sys.exit(f"error: {failure}")

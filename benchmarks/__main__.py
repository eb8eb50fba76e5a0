"""Checks and times cases on a GPU, beside their peers, their floors and another build of dfc."""

import argparse
import importlib
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import catalog, report, results, supervisor, toolchain
from benchmarks.builds import Build, pins
from benchmarks.candidates import Candidates
from benchmarks.catalog import Case
from benchmarks.results import Result
from benchmarks.tuned.programs import WRITTEN_FOLDS, Batches, skewed_batches


def read_batches(path: str) -> Batches:
    batches = json.loads(Path(path).read_text())["batches"]
    return {batch["name"]: batch["lengths"] for batch in batches}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python3 -m benchmarks", description=__doc__)
    add = parser.add_argument
    groups = ", ".join(["all", *catalog.GROUPS])
    add("cases", nargs="*", default=["suite"], help=f"names, globs or groups: {groups}")
    add("--list", action="store_true", help="print the cases' names, and stop")
    add("--show", type=Path, nargs="+", metavar="FILE", help="print what --json saved, and stop")
    add("--dfc", type=Path, default=toolchain.ROOT / "build/dfc", help="the compiler")
    add("--baseline", type=Path, metavar="DFC", help="time this compiler's cubins in turn")
    add("--flags", type=shlex.split, default=[], help="for dfc compile, as --flags='-DX=1 ...'")
    add("--baseline-flags", type=shlex.split, help="if they differ from --flags")
    add(
        "--schedule",
        action="append",
        metavar="KEY=VALUE,...",
        help="time every case under these settings; may be repeated; 'auto' pins nothing",
    )
    add("--trace", action="store_true", help="time traced builds too; --keep gets their traces")
    add("--candidates", action="store_true", help="time every legal candidate of a decode")
    add("--no-peers", dest="peers", action="store_false", help="leave out PyTorch and Triton")
    add("--no-floors", dest="floors", action="store_false", help="leave out the measured floors")
    add(
        "--batches",
        type=read_batches,
        default=skewed_batches(),
        metavar="FILE",
        help='for decode: {"batches": [{"name": ..., "lengths": [...]}, ...]}',
    )
    add("--only", metavar="NAME,...", help="time just these batches")
    add("--json", type=Path, metavar="FILE", help="save the results, after each case")
    add("--keep", type=Path, metavar="DIR", help="keep the cubins, PTX and artifacts here")
    add("--jobs", type=int, default=16, help="cases that prepare at once (16)")
    add("--timeout", type=float, default=100, help="seconds that they have for it (100)")
    return parser


def parse_options() -> tuple[argparse.Namespace, list[Case]]:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    try:
        cases = catalog.select(options.cases)
    except ValueError as error:
        parser.error(str(error))
    names = options.only.split(",") if options.only else options.batches
    if unknown := set(names) - set(options.batches):
        parser.error(f"there is no batch '{min(unknown)}'")
    options.batches = {name: options.batches[name] for name in names}
    options.schedule = list(dict.fromkeys(options.schedule or ["auto"]))
    decodes = all("decode" in case.groups for case in cases)
    if options.candidates and not (decodes and len(options.schedule) == 1):
        parser.error("--candidates takes cases of the group decode, and one --schedule at most")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.baseline_flags is None:
        options.baseline_flags = options.flags
    return options, cases


def builds_of(case: Case, options: argparse.Namespace) -> Iterator[Build]:
    dfc = options.dfc.resolve()
    baseline = options.baseline or (dfc if case.name in WRITTEN_FOLDS else None)
    for schedule in options.schedule:
        flags = [*options.flags, *pins(schedule)]
        yield Build("dfc", schedule, dfc, flags)
        if baseline:
            old_flags = [*options.baseline_flags, *pins(schedule)]
            yield Build("baseline", schedule, baseline.resolve(), old_flags)
        if options.trace:
            yield Build("traced", schedule, dfc, [*flags, "--trace"])


def run(cases: Sequence[Case], options: argparse.Namespace, scratch: Path) -> list[Result]:
    folder = (options.keep or scratch).resolve()
    builds = {case.name: list(builds_of(case, options)) for case in cases}
    candidates = {}
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # each case has a process already
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        site = pool.submit(toolchain.install_package, scratch)
        needs_floors = options.floors and any("tuned" in case.groups for case in cases)
        library = pool.submit(toolchain.build_library, scratch) if needs_floors else None
        for case in cases if options.candidates else ():
            found = Candidates(case, builds[case.name][0], options.batches, folder, pool)
            candidates[case.name] = found
            builds[case.name] += found.builds()
        compiles = [
            pool.submit(build.compile, case, folder)
            for case in cases
            for build in builds[case.name]
        ]
        from benchmarks.worker import Worker  # imports PyTorch, which nothing above needs
    for finished in compiles:
        finished.result()
    sys.path.insert(0, str(site.result()))
    importlib.import_module("dfc")

    done = []
    make_worker = partial(Worker, options, library.result() if library else None)
    for result in supervisor.run(builds, make_worker, options.jobs, options.timeout):
        done.append(result)
        report.print_result(result)
        if result.case in candidates:
            candidates[result.case].print_comparison(result)
        if options.json:
            results.save(done, options.json)
    return done


def main() -> int:
    options, cases = parse_options()
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    if options.show:
        done = [result for path in options.show for result in results.load(path)]
        for result in done:
            report.print_result(result)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            done = run(cases, options, Path(scratch))
    report.print_summary(done)
    return 0 if all(result.right for result in done) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (toolchain.BuildError, OSError) as failure:
        sys.exit(f"error: {failure}")

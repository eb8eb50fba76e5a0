"""Prints results: a line for each job as it comes, and then a line for each group."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.results import Result, Row

Ratios = dict[str, float]


class Summary(NamedTuple):
    mean: float  # geometric
    median: float
    worst_case: str


def best_peers(result: Result) -> dict[str, Row]:
    """The fastest peer that is right, by job."""
    best: dict[str, Row] = {}
    for row in result.rows:
        if row.role == "peer" and row.right:
            best[row.job] = min(best.get(row.job, row), row, key=lambda one: one.microseconds)
    return best


def ratios(result: Result, schedule: str) -> dict[str, Ratios]:
    """dfc's time over each thing that it is compared with, by job."""
    ours = result.times("dfc", schedule)
    theirs: dict[str, dict[str, float]] = {}
    for row in result.rows:
        if (row.role, row.name) == ("dfc", schedule) and row.bound:
            theirs.setdefault(row.bound, {})[row.job] = row.bound_microseconds
    theirs["best peer"] = {job: row.microseconds for job, row in best_peers(result).items()}
    theirs["baseline"] = result.times("baseline", schedule)
    found = {
        title: {job: time / times[job] for job, time in ours.items() if job in times}
        for title, times in theirs.items()
    }
    return {title: by_job for title, by_job in found.items() if by_job}


def modelled_time(result: Result, schedule: str) -> float | None:
    """None unless the case has one job, which is right, and is the call it was compiled for."""
    jobs = {row.job for row in result.rows}
    if len(jobs) != 1 or "decode" in result.groups or not result.times("dfc", schedule):
        return None
    time = result.builds.get(f"dfc {schedule}", {}).get("modelled_microseconds")
    return time if isinstance(time, int | float) else None


def tracing_costs(result: Result, schedule: str) -> Ratios:
    plain, traced = result.times("dfc", schedule), result.times("traced", schedule)
    return {job: time / plain[job] - 1 for job, time in traced.items() if job in plain}


def spell_time(row: Row) -> str:
    error = "not finite" if row.error is None else f"{row.error:.2g}"
    verdict = "" if row.right else f" WRONG (error {error})"
    return f"{row.microseconds:.1f} us ±{row.spread / 2:.1%}{verdict}"


def spell_rate(row: Row) -> str:
    if row.operations:
        return f"{row.operations / row.microseconds / 1e6:4.0f} TFLOP/s"
    return f"{row.bytes / row.microseconds / 1e6:7.2f} TB/s"


def spell_ratios(by_title: Mapping[str, float]) -> str:
    return "".join(f"{ratio:9.3f} x {title}" for title, ratio in by_title.items())


def lines_of(result: Result, schedule: str) -> Iterator[str]:
    title = result.case if schedule == "auto" else f"{result.case} [{schedule}]"
    compared, costs = ratios(result, schedule), tracing_costs(result, schedule)
    rows = [row for row in result.rows if (row.role, row.name) == ("dfc", schedule)]
    for row in rows:
        others = [
            f"{other.name if other.role == 'peer' else other.role} {spell_time(other)}"
            for other in result.rows
            if other.job == row.job and other is not row
            if other.role == "peer" or other.name == schedule
        ]
        others += [f"tracing {costs[row.job]:+.1%}"] if row.job in costs else []
        others += [f"model {time:.1f} us"] if (time := modelled_time(result, schedule)) else []
        own = {name: by_job[row.job] for name, by_job in compared.items() if row.job in by_job}
        line = f"{f'{title} {row.job}':<34}{spell_time(row):>18}  {spell_rate(row)}"
        yield line + spell_ratios(own) + (f"  ({'; '.join(others)})" if others else "")
    if len(rows) > 1:
        time = geometric_mean(row.microseconds for row in rows)
        means = {name: geometric_mean(by_job.values()) for name, by_job in compared.items()}
        line = f"{f'{title}, geometric mean':<34}{time:9.1f} us{'':20}{spell_ratios(means)}"
        if costs:
            mean = geometric_mean(1 + cost for cost in costs.values()) - 1
            line += f"  (tracing {mean:+.1%}, at worst {max(costs.values()):+.1%})"
        yield line


def print_result(result: Result) -> None:
    lines = [line for schedule in result.names("dfc") for line in lines_of(result, schedule)]
    lines += [f"{result.case}: {what} FAILED: {why}" for what, why in result.failures.items()]
    print(*lines, sep="\n", flush=True)


def ratios_by_case(results: Sequence[Result], schedule: str) -> dict[str, Ratios]:
    """As `ratios`, but by case. A case of several jobs counts as their geometric mean."""
    by_title: dict[str, Ratios] = {}
    for result in results:
        for title, by_job in ratios(result, schedule).items():
            by_title.setdefault(title, {})[result.case] = geometric_mean(by_job.values())
    return by_title


def summary_of(by_case: Ratios) -> Summary:
    values = by_case.values()
    return Summary(geometric_mean(values), median(values), max(by_case, key=by_case.__getitem__))


def summarize_ratios(title: str, by_case: Ratios) -> str:
    values, (mean, middle, worst) = by_case.values(), summary_of(by_case)
    text = f"time / {title} {mean:.3f}"
    if title in ("limit", "floor"):
        return text
    text += f", median {middle:.3f}"
    if title != "baseline":
        text += f", ahead in {sum(ratio < 1 for ratio in values)} of {len(values)}"
    return f"{text}, worst {by_case[worst]:.3f} ({worst})"


def summarize_group(results: Sequence[Result], schedule: str) -> str:
    right = [
        result
        for result in results
        if result.times("dfc", schedule)
        and all(row.right for row in result.rows if (row.role, row.name) == ("dfc", schedule))
        and not result.cut_short
    ]
    peers = {peer for result in right for peer in result.names("peer")}
    parts = [
        summarize_ratios(min(peers) if title == "best peer" and len(peers) == 1 else title, by_case)
        for title, by_case in ratios_by_case(right, schedule).items()
    ]
    return "; ".join([f"{len(right)} of {len(results)} right", *parts])


def summarize_model(results: Sequence[Result], schedule: str) -> Iterator[str]:
    """A line for each cost model that the cases were compiled with."""
    by_model: dict[object, Ratios] = {}
    for result in results:
        if modelled := modelled_time(result, schedule):
            (measured,) = result.times("dfc", schedule).values()
            model = result.builds[f"dfc {schedule}"]["cost_model"]
            by_model.setdefault(model, {})[result.case] = measured / modelled
    for model, by_case in by_model.items():
        misses = [f"{case} {ratio:.2f}" for case, ratio in by_case.items() if not 0.5 <= ratio <= 2]
        line = f"model within 2x on {len(by_case) - len(misses)} of {len(by_case)} ({model})"
        line += f"; time / model {geometric_mean(by_case.values()):.3f}"
        yield line + (f"; not on {', '.join(misses)}" if misses else "")


def print_summary(results: Sequence[Result]) -> None:
    groups: dict[str, list[Result]] = {}
    for result in results:
        for group in result.groups:
            groups.setdefault(group, []).append(result)
    print("", *{result.device for result in results if result.device}, sep="\n")
    schedules = dict.fromkeys(name for result in results for name in result.names("dfc"))
    for schedule in schedules:
        for group in sorted(groups, key=lambda group: len(groups[group])):
            title = group if schedule == "auto" else f"{group} [{schedule}]"
            print(f"{title}: {summarize_group(groups[group], schedule)}")
        for line in summarize_model(results, schedule):
            print(line if schedule == "auto" else f"[{schedule}] {line}")
    if failed := [result.case for result in results if not result.right]:
        print(f"failed or wrong: {' '.join(failed)}")

"""Writes a saved run of the suite into docs/performance.md, and its chart into docs/suite.svg."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import catalog, chart, report, results, toolchain
from benchmarks.results import Result

BEGIN = "<!-- begin: written by python3 -m benchmarks.publish -->\n"
END = "<!-- end: written by python3 -m benchmarks.publish -->\n"
SCHEDULE = "auto"
GROUPS = (*catalog.GENERAL, "general", "serve", "model")
PEER_NAMES = {"compiled": "`torch.compile`"}


class Refusal(Exception):
    """The results or the page cannot be used."""


def refuse_any(problem: str, cases: Sequence[str]) -> None:
    if cases:
        more = f" and {len(cases) - 5} more" if len(cases) > 5 else ""
        raise Refusal(f"{problem}: {', '.join(cases[:5])}{more}")


def load_suite(path: Path) -> list[Result]:
    """The suite's cases, by name. All must be there, right, and timed on one card beside peers."""
    try:
        saved = {result.case: result for result in results.load(path)}
    except (ValueError, TypeError, KeyError) as error:
        raise Refusal(f"{path} is not a file that --json saved ({error})") from error
    names = sorted(case.name for case in catalog.select(["suite"]))
    refuse_any("the results lack part of the suite", [name for name in names if name not in saved])
    suite = [saved[name] for name in names]
    refuse_any("failed or wrong", [result.case for result in suite if not result.right])
    unbounded = [one.case for one in suite if "limit" not in report.ratios(one, SCHEDULE)]
    refuse_any(f"no time and limit under the schedule '{SCHEDULE}'", unbounded)
    refuse_any("no peer's time (was it run with --no-peers?)", list(lacking_peers(suite)))
    if len(cards := sorted({result.device for result in suite})) > 1:
        raise Refusal(f"the results are from several cards: {', '.join(cards)}")
    return suite


def lacking_peers(suite: Sequence[Result]) -> Iterator[str]:
    """Only some of `serve` have no peer. Importing a case to see which would need PyTorch."""
    serve_has_peers = any(result.names("peer") for result in members(suite, "serve"))
    for result in suite:
        excused = "serve" in result.groups and serve_has_peers and not failed_peers(result)
        if not excused and "best peer" not in report.ratios(result, SCHEDULE):
            yield result.case


def failed_peers(result: Result) -> list[str]:
    return sorted(
        label.removeprefix("peer ") for label in result.failures.keys() - result.own_failures
    )


def members(suite: Sequence[Result], group: str) -> list[Result]:
    return [result for result in suite if group in result.groups]


def group_ratios(suite: Sequence[Result], group: str, title: str) -> report.Ratios:
    return report.ratios_by_case(members(suite, group), SCHEDULE)[title]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def group_row(suite: Sequence[Result], group: str) -> list[str]:
    by_case, count = group_ratios(suite, group, "best peer"), len(members(suite, group))
    mean, median, worst = report.summary_of(by_case)
    cells = [str(count) if len(by_case) == count else f"{len(by_case)} of {count}"]
    cells += [f"{ratio:.2f}" for ratio in (mean, median, by_case[worst])]
    if group == "general":
        return [f"**{cell}**" for cell in ("those four, `general`", *cells)]
    return [f"`{group}`", *cells[:-1], f"{cells[-1]}, `{worst}`"]


def case_row(result: Result) -> list[str]:
    ((job, time),) = result.times("dfc", SCHEDULE).items()
    ratios = report.ratios(result, SCHEDULE)
    peer_cells = ["", "", ""]
    if best := report.best_peers(result).get(job):
        name = PEER_NAMES.get(best.name, best.name)
        name += "".join(f" ({PEER_NAMES.get(one, one)} failed)" for one in failed_peers(result))
        peer_cells = [f"{best.microseconds:.1f}", name, f"{ratios['best peer'][job]:.2f}"]
    return [f"`{result.case}`", f"{time:.1f}", *peer_cells, f"{ratios['limit'][job]:.2f}"]


def section(suite: Sequence[Result]) -> str:
    general, serve, model = (
        report.summary_of(group_ratios(suite, group, "limit")).mean
        for group in ("general", "serve", "model")
    )
    by_group = sorted(suite, key=lambda result: GROUPS.index(result.groups[0]))
    paragraphs = [
        f"On an {suite[0].device}, all {len(suite)} cases are right.",
        table(
            ["group", "cases with a peer", "geometric mean", "median", "worst"],
            [group_row(suite, group) for group in GROUPS],
        ),
        f"The general cases take {general:.1f} times the hardware's limit in the mean, "
        f"the serving cases {serve:.1f}, and the models {model:.1f}.",
        table(
            ["case", "dfc, us", "best peer, us", "which peer", "time / peer", "time / limit"],
            [case_row(result) for result in by_group],
        ),
    ]
    return "\n" + "\n\n".join(paragraphs) + "\n\n"


def publish(saved: Path, docs: Path) -> None:
    suite, page = load_suite(saved), docs / "performance.md"
    old = page.read_text(encoding="utf-8")
    if old.count(BEGIN) != 1 or old.count(END) != 1 or old.index(END) < old.index(BEGIN):
        raise Refusal(
            f"{page} must have the line {BEGIN.strip()} and then {END.strip()}, once each"
        )
    new = old[: old.index(BEGIN)] + BEGIN + section(suite) + old[old.index(END) :]
    title = f"dfc's time / best PyTorch time, on an {suite[0].device}"
    drawing = chart.draw(title, group_ratios(suite, "general", "best peer"))
    (docs / "suite.svg").write_text(drawing, encoding="utf-8")
    page.write_text(new, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m benchmarks.publish", description=__doc__)
    add = parser.add_argument
    add("results", type=Path, help="what `python3 -m benchmarks suite --json FILE` saved")
    add(
        "--docs",
        type=Path,
        default=toolchain.ROOT / "docs",
        metavar="DIR",
        help="in place of docs/",
    )
    options = parser.parse_args()
    try:
        publish(options.results, options.docs)
    except (Refusal, OSError) as failure:
        sys.exit(f"error: {failure}")


if __name__ == "__main__":
    main()

"""Says how a case's kernels differ between two builds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from benchmarks.gate.record import Kernel, Kernels

VERDICTS = SAME_CODE, SAME_COUNTS, CHANGED = "same code", "same counts", "changed"


@dataclass(frozen=True)
class Comparison:
    verdict: str
    details: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n    ".join([self.verdict, *self.details])


def values_of(line: str) -> dict[str, str]:
    return dict(word.partition("=")[::2] for word in line.split())


def changes(old: str, new: str, absent: str) -> str:
    before, after = values_of(old), values_of(new)
    pairs = {name: (before.get(name, absent), after.get(name, absent)) for name in before | after}
    return ", ".join(f"{name} {a} -> {b}" for name, (a, b) in pairs.items() if a != b)


def parse_loop(loop: str) -> tuple[int, Counter[str]]:
    """Its depth and its opcodes."""
    counts = Counter({name: int(value) for name, value in values_of(loop).items()})
    del counts["copies"]
    return counts.pop("depth"), counts


def title_of(loop: str) -> str:
    depth, counts = parse_loop(loop)
    where = f"a loop at depth {depth}" if depth else "the code outside loops"
    return f"{where}, of {counts.total()} instructions"


def likeness(old: str, new: str) -> float:
    """From 0 to 1: the share of their instructions that they have in common."""
    (old_depth, before), (new_depth, after) = parse_loop(old), parse_loop(new)
    if old_depth == 0 or new_depth == 0:
        return float(old_depth == new_depth)
    return (before & after).total() / (before | after).total()


def loop_changes(old: list[str], new: list[str]) -> Iterator[str]:
    """Each loop that changed is set beside the new one that is most like it."""
    fresh = [loop for loop in new if loop not in old]
    for before in (loop for loop in old if loop not in new):
        after = max(fresh, key=partial(likeness, before), default=None)
        if after and likeness(before, after) >= 0.5:
            fresh.remove(after)
            yield f"{title_of(before)}: {changes(before, after, '0')}"
        else:
            yield f"gone: {title_of(before)}"
    yield from (f"new: {title_of(loop)}" for loop in fresh)


def compare_kernel(old: Kernel, new: Kernel) -> Comparison:
    """Decisions are only reported: those that matter show in the code or in the launch."""
    resources = changes(old.resources, new.resources, "none")
    details = [line for line in (changes(old.decisions, new.decisions, "none"), resources) if line]
    if old.sass == new.sass:
        return Comparison(CHANGED if resources else SAME_CODE, details)
    if sorted(old.loops) == sorted(new.loops):
        return Comparison(CHANGED if resources else SAME_COUNTS, details)
    return Comparison(CHANGED, [*details, *loop_changes(old.loops, new.loops)])


def compare(old: Kernels, new: Kernels) -> Comparison:
    """The verdict is that of the kernel that changed most."""
    verdicts, details = [SAME_CODE], []
    for name in old | new:
        if name in old and name in new:
            one = compare_kernel(old[name], new[name])
        else:
            one = Comparison(CHANGED, [f"{name} is {'gone' if name in old else 'new'}"])
        verdicts.append(one.verdict)
        if len(old | new) > 1 and name in old and name in new and one != Comparison(SAME_CODE):
            details += [f"{name}: {one.verdict}", *(f"  {line}" for line in one.details)]
        else:
            details += one.details
    return Comparison(max(verdicts, key=VERDICTS.index), details)

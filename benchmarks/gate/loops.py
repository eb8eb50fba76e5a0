"""Counts the opcodes of each loop of a function.

A backward branch alone does not make a loop: ptxas moves rare paths to the end, from where they
jump back. So the loops come from the control-flow graph.
"""

from collections import Counter
from collections.abc import Sequence

from benchmarks.gate.sass import Instruction


def back_edges(code: Sequence[Instruction]) -> list[tuple[int, int]]:
    """Those that a depth-first search finds to lead to an instruction on its own path."""
    edges, seen = [], set()
    for root in range(len(code)):  # subroutines follow the kernel's own code
        if root in seen:
            continue
        seen.add(root)
        path = {root: iter(code[root].targets)}
        while path:
            place = next(reversed(path))
            target = next(path[place], None)
            if target is None:
                del path[place]
            elif target in path:
                edges.append((place, target))
            elif target not in seen:
                seen.add(target)
                path[target] = iter(code[target].targets)
    return edges


def bodies(code: Sequence[Instruction]) -> list[set[int]]:
    """A loop is its header, and all that reaches one of its back edges without passing that."""
    sources: list[list[int]] = [[] for _ in code]
    for place, instruction in enumerate(code):
        for target in instruction.targets:
            sources[target].append(place)
    by_header: dict[int, set[int]] = {}
    for tail, header in back_edges(code):
        body, waiting = by_header.setdefault(header, {header}), [tail]
        while waiting:
            if (place := waiting.pop()) not in body:
                body.add(place)
                waiting += sources[place]
    return [by_header[header] for header in sorted(by_header)]


def spell(counts: Counter[str]) -> str:
    return " ".join(f"{name}={counts[name]}" for name in sorted(counts) if name != "NOP")


def count_opcodes(code: Sequence[Instruction]) -> list[str]:
    """A line for the code outside all loops, of depth 0, and one for each loop, in order.

    An instruction counts in its innermost loop only. Equal loops share a line.
    """
    loops = [
        body for body in bodies(code) if len(body) > 1
    ]  # a function ends in a branch to itself
    regions = [set(range(len(code))), *loops]
    owners: dict[int, int] = {}
    for index in sorted(range(len(regions)), key=lambda index: -len(regions[index])):
        owners |= dict.fromkeys(regions[index], index)
    counts: list[Counter[str]] = [Counter() for _ in regions]
    for place, index in owners.items():
        counts[index][code[place].opcode] += 1
    lines = Counter(
        (sum(region <= loop for loop in loops) if index else 0, spell(counts[index]))
        for index, region in enumerate(regions)
    )
    return [f"depth={depth} copies={copies} {line}" for (depth, line), copies in lines.items()]

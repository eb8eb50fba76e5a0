"""Other spellings of a random program, with the same meaning.

Each function returns a pair of texts that should get the same Schedule, or None if the program has
nothing of its kind. It takes a program without pins: a pin holds for the indices as written."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from .program import Index, Program

Pair = tuple[str, str] | None
NAMED = r"\b[vs]\d+\b"  # a temporary or a state
STORE = re.compile(r"^\s*[yz]\d+\[")


@dataclass(frozen=True)
class Spelling:
    program: Program
    tasks: list[str]
    axes: list[str]
    stages: str

    @classmethod
    def of(cls, program: Program) -> "Spelling":
        sections = program.sections
        return cls(program, sections["tasks"], sections["axes"], "\n".join(sections["stages"]))

    def __str__(self) -> str:
        sections = self.program.sections.copy()
        sections.update(tasks=self.tasks, axes=self.axes, schedule=[])
        sections["stages"] = self.stages.splitlines()
        return replace(self.program, sections=sections).text()

    def declaration(self, index: Index) -> str:
        return next(line for line in self.tasks + self.axes if line.startswith(f"{index.name}:"))

    def without(self, index: Index) -> "Spelling":
        own = self.declaration(index)
        tasks, axes = ([line for line in lines if line != own] for lines in (self.tasks, self.axes))
        return replace(self, tasks=tasks, axes=axes)


def mentions(text: str, index: Index) -> bool:
    return bool(re.search(rf"\b{index.name}\b", text))


def split_arguments(text: str, start: int) -> tuple[list[str], int]:
    """What lies between the commas, from `start` up to the closing bracket; and where that is."""
    parts, depth = [""], 0
    for at in range(start, len(text)):
        depth += (text[at] in "([") - (text[at] in ")]")
        if depth < 0:
            return [part.strip() for part in parts], at
        if text[at] == "," and not depth:
            parts.append("")
        else:
            parts[-1] += text[at]
    raise ValueError(text)


def binders(stages: str, index: Index) -> list[re.Match[str]]:
    """The reductions and scans along an axis."""
    found = re.finditer(r"(\w+)\(((?:a\d+, )*a\d+): ", stages)
    return [match for match in found if mentions(match[2], index)]


def is_walked(stages: str, axis: Index) -> bool:
    return bool(re.search(rf"(over: |begin\(|end\(){axis.name}\b", stages))


def targets(stages: str) -> list[str]:
    starts = [(line, STORE.match(line)) for line in stages.splitlines()]
    return [line[: split_arguments(line, start.end())[1]] for line, start in starts if start]


def is_independent(spelling: Spelling, index: Index) -> bool:
    """An axis cannot bound another index, and a store lacks the axes that it does not subscript. A
    state's axis cannot have loaded bounds. A reshare passes values within a task, so there the
    tasks say how the stages are joined."""
    others = spelling.without(index)
    return (
        not mentions(" ".join(others.tasks + others.axes), index)
        and all(mentions(target, index) for target in targets(spelling.stages))
        and not binders(spelling.stages, index)
        and not is_walked(spelling.stages, index)
        and "reshare" not in spelling.stages
        and not (index.loaded and "partial" in spelling.stages)
    )


def both_kinds(spelling: Spelling, index: Index, as_task: str, as_axis: str) -> Pair:
    """It is the last task or the first axis, since the order of the indices counts."""
    own, rest = spelling.declaration(index), spelling.without(index)
    return (
        str(replace(rest, tasks=[*rest.tasks, own], stages=as_task)),
        str(replace(rest, axes=[own, *rest.axes], stages=as_axis)),
    )


def task_as_axis(program: Program) -> Pair:
    spelling = Spelling.of(program)
    for task in reversed(program.tasks):
        if is_independent(spelling, task):
            stages = re.sub(rf"({NAMED})\[", rf"\1[{task.name}, ", spelling.stages)
            stages = re.sub(rf"({NAMED})(?!\[)", rf"\1[{task.name}]", stages)
            return both_kinds(spelling, task, spelling.stages, stages)
    return None


def drop_subscript(stages: str, axis: Index) -> str | None:
    """None if a temporary or an inout is read at another point of the axis, which would be another
    task's."""

    def own_point(name: str) -> str:
        return f"{axis.name} + {axis.offset}" if name[0] == "z" and axis.offset else axis.name

    places: dict[str, int] = {}
    uses = list(re.finditer(rf"({NAMED}|\bz\d+)\[", stages))
    for use in uses:
        subscripts = split_arguments(stages, use.end())[0]
        own = [at for at, one in enumerate(subscripts) if one == own_point(use[1])]
        if places.setdefault(use[1], -1) < 0 and own:
            places[use[1]] = own[0]
    for use in reversed(uses):
        subscripts, end = split_arguments(stages, use.end())
        if places[use[1]] >= 0 and subscripts.pop(places[use[1]]) != own_point(use[1]):
            return None
        if re.fullmatch(NAMED, use[1]):
            rest = f"[{', '.join(subscripts)}]" if subscripts else ""
            stages = stages[: use.end() - 1] + rest + stages[end + 1 :]
    return stages


def axis_as_task(program: Program) -> Pair:
    spelling = Spelling.of(program)
    for axis in program.axes:
        if is_independent(spelling, axis) and (stages := drop_subscript(spelling.stages, axis)):
            return both_kinds(spelling, axis, stages, spelling.stages)
    return None


def is_only_summed(stages: str, axis: Index) -> bool:
    """A store, a state, a scan or a fold along the wider range would do more than along the axis's
    own. The identity of a maximum has a type, which the text does not tell."""
    found = binders(stages, axis)
    return (
        bool(found)
        and all(match[1] == "sum" for match in found)
        and not any(mentions(state, axis) for state in re.findall(r"\bs\d+\[.*?\]: ", stages))
        and not any(mentions(target, axis) for target in targets(stages))
        and not is_walked(stages, axis)
        and "reshare" not in stages
    )


def range_as_mask(program: Program) -> Pair:
    """A mask cannot reach beyond the range around it, so the other spelling is clamped to that."""
    spelling = Spelling.of(program)
    for axis in program.axes:
        if not axis.parent or not is_only_summed(spelling.stages, axis):
            continue
        low, high, tests = axis.low, axis.high, []
        around = [low, high]
        if re.search(r"\bi\d", low):
            tests.append(f"{low} <= {axis.name}")
            around[0], low = "0", f"max(0, {low})"
        if re.search(r"\bi\d", high):
            tests.append(f"{axis.name} < {high}")
            around[1], high = axis.room.text, f"min({axis.room.text}, {high})"
        stages = spelling.stages
        for match in reversed(binders(stages, axis)):
            end = split_arguments(stages, match.end())[1]
            masked = f"where({' and '.join(tests)}, {stages[match.end() : end]}, 0)"
            stages = stages[: match.end()] + masked + stages[end:]
        own = spelling.declaration(axis)
        ranged, wide = (
            [f"{axis.name}: {' .. '.join(ends)}" if line == own else line for line in spelling.axes]
            for ends in ([low, high], around)
        )
        return str(replace(spelling, axes=ranged)), str(replace(spelling, axes=wide, stages=stages))
    return None


def with_marks(program: Program) -> Pair:
    """Ranges around random lines. Their payloads are tasks, loads, and earlier temporaries."""
    spelling, lines = Spelling.of(program), []
    random = Random(spelling.stages)
    payloads = ["7", *(task.name for task in program.tasks)]
    payloads += [axis.high for axis in program.axes if axis.loaded]
    scalars: list[str] = []
    for number, line in enumerate(spelling.stages.splitlines()):
        statement = re.match(r"( +)(\w+)(\[.*?\])? \+?= ", line)
        if statement and random.random() < 0.6:
            payload = random.choice(payloads + 3 * scalars)
            lines += [f'{statement[1]}with trace("line{number}", payload={payload}):', f"  {line}"]
        else:
            lines.append(line)
        if line.startswith("- "):
            scalars = []
        elif statement and not statement[3]:
            scalars.append(f"i32({statement[2]})")
    marked = replace(spelling, stages="\n".join(lines))
    return (str(spelling), str(marked)) if marked != spelling else None


RESPELLINGS: dict[str, Callable[[Program], Pair]] = {
    one.__name__: one for one in (task_as_axis, axis_as_task, range_as_mask, with_marks)
}

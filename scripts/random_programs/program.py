"""A program under construction. Whatever a statement needs is declared on the spot, with a shape
and a workload that fit that use."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod

from .draws import Draws

BYTES = {"f32": 4, "bf16": 2, "f16": 2, "f8e4m3": 1, "f8e5m2": 1}
BYTES |= {"i32": 4, "i64": 8, "i8": 1, "u8": 1, "bool": 1, "i16": 2, "u16": 2, "u32": 4}
BYTES |= {"f8e8m0": 1}
BITS = {type: 8 * size for type, size in BYTES.items()} | {"i4": 4, "u4": 4, "f4e2m1": 4}
FLOATS = {"f32": 8, "bf16": 3, "f16": 3, "f8e4m3": 1, "f8e5m2": 1}
INTEGERS = {"i32": 4, "i64": 2, "i8": 1, "u8": 1, "i16": 0.4, "u16": 0.4, "u32": 0.4}
SECTIONS = ["consts", "functions", "inputs", "outputs", "inouts", "assume", "tasks", "axes"]
SECTIONS += ["stages", "workload", "schedule"]


@dataclass(frozen=True)
class Extent:
    text: str
    value: int  # in the workload


@dataclass(frozen=True)
class Index:
    name: str
    low: str
    high: str
    room: Extent  # `position` is below this in every task
    longest: int
    offset: int = 0  # what makes it 0 or more
    never_empty: bool = False
    parent: "Index | None" = None  # the task that its bounds depend on
    implies_parent: bool = False  # the parents' ranges do not overlap
    loaded: bool = False

    @property
    def position(self) -> str:
        return f"({self.name} + {self.offset})" if self.offset else self.name


@dataclass(frozen=True)
class Load:
    type: str
    indices: frozenset[Index]
    text: str


def volume(indices: Iterable[Index]) -> int:
    return prod(max(index.longest, 1) for index in set(indices))


def subscripted(name: str, subscripts: Iterable[str]) -> str:
    inside = ", ".join(subscripts)
    return f"{name}[{inside}]" if inside else name


@dataclass
class Program:
    draws: Draws
    multiplies: bool  # it is built around contractions
    large: bool  # they are large enough for warpgroups
    oddness: float  # scales the odds of whatever keeps a kernel off its fast paths
    budget: int  # the most points that one statement may cover, over all tasks
    has_columns: bool = False  # a second long task
    tasks: list[Index] = field(default_factory=list)
    axes: list[Index] = field(default_factory=list)
    loads: list[Load] = field(default_factory=list)
    sizes: list[str] = field(default_factory=list)
    shapes: list[str] = field(default_factory=list)
    sections: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    names: Counter[str] = field(default_factory=Counter)

    @property
    def spare(self) -> int:
        """The part of the budget that only the summed axes of contractions may take."""
        return 32 if self.multiplies else 1

    def axis_odds(self, usual: float) -> float:
        """Of a result's first axis. A large product needs columns, from a task or from an axis."""
        return usual if not self.large else 0.02 if self.has_columns else 0.97

    def rarely(self, probability: float) -> float:
        """Of what would leave a large product too little of the budget."""
        return probability / 8 if self.large else probability

    def fresh(self, stem: str) -> str:
        self.names[stem] += 1
        return f"{stem}{self.names[stem]}"

    def add(self, section: str, *lines: str) -> None:
        self.sections[section] += lines

    def extent(self, value: int) -> Extent:
        """A literal, a const, or a size that only the launch knows."""
        with self.draws.part("extent"):
            form = self.draws.weighted({"literal": 5, "size": 1.5 if self.large else 4, "const": 1})
            if form == "literal":
                return Extent(str(value), value)
            if form == "size":
                return self.size(value)
            name = self.fresh("C")
            self.add("consts", f"{name}: {value}")
            return Extent(name, value)

    def size(self, value: int) -> Extent:
        name = self.fresh("N")
        self.sizes.append(name)
        self.add("workload", f"{name}: {value}")
        divisor = min(value & -value, 16)
        if divisor > 1 and not self.draws.chance(0.3 * self.oddness):
            self.add("assume", f"- {name} % {divisor} == 0")
        return Extent(name, value)

    def scalar(self, type: str, value: float) -> str:
        name = self.fresh("c")
        self.add("inputs", f"{name}: {type}")
        self.add("workload", f"{name}: {value}")
        return name

    def table(self, extents: Sequence[Extent], contents: str | list[int]) -> str:
        """Index data: a list, or a formula of `p` and `q`."""
        with self.draws.part("table"):
            name = self.tensor("inputs", self.draws.weighted({"i32": 5, "i64": 1}), extents)
        key = name if isinstance(contents, list) else subscripted(name, "pq"[: len(extents)])
        self.add("workload", f"{key}: {contents}")
        return name

    def tensor(
        self,
        section: str,
        type: str,
        extents: Sequence[Extent],
        outside: int | None = None,
        dense: bool = False,
    ) -> str:
        name = self.fresh({"inputs": "x", "outputs": "y", "inouts": "z"}[section])
        shape = [extent.text for extent in extents] or ["1"]
        self.shapes += shape
        details = [] if outside is None else [f"outside: {outside}"]
        for _ in self.draws.several("strides", 0.15 * self.oddness * bool(extents and not dense)):
            details.append(f"strides: [{', '.join(self._strides(extents))}]")
        for _ in self.draws.several("align", 0.08 * self.oddness):
            details.append(f"align: {self.draws.pick([1, 2, 4, 32]) * BYTES[type]}")
        declared = subscripted(type, shape)
        if details:
            self.add(section, f"{name}:", *(f"  {x}" for x in [f"type: {declared}", *details]))
        else:
            self.add(section, f"{name}: {declared}")
        return name

    def _strides(self, extents: Sequence[Extent]) -> list[str]:
        """Padded, in any order of the dimensions, and with no overlap."""
        order = list(reversed(range(len(extents))))
        if self.draws.chance(0.3):
            order = self.draws.shuffled(order)
        strides = {}
        step = self.draws.weighted({1: 9, 2: 1})
        for dimension in order:
            stride = self.size(step) if step > 1 and self.draws.chance(0.5) else None
            strides[dimension] = stride.text if stride else str(step)
            step *= max(extents[dimension].value, 1)
            step += self.draws.pick([0, 1, -step % 8, -step % 16 + 16])
        self.shapes += strides.values()
        return [strides[dimension] for dimension in range(len(extents))]

    def text(self) -> str:
        """A size that ended up in no shape is declared as a scalar."""
        in_shapes = set(re.findall(r"\w+", " ".join(self.shapes)))
        scalars = [f"{name}: i32" for name in self.sizes if name not in in_shapes]
        lines = ["dfc: 1", "name: sample"]
        for section in SECTIONS:
            entries = self.sections[section] + (scalars if section == "inputs" else [])
            if entries:
                key = "functions: |" if section == "functions" else f"{section}:"
                lines += [key, *(f"  {entry}" for entry in entries)]
        return "\n".join(lines) + "\n"

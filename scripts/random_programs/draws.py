"""The generator's decisions: random or replayed, and recorded as a tree. 0 is always the simplest
decision, and is what a replay gives once its record runs out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Record:
    """The decisions for one part of a program. A change to them leaves other parts as they are."""

    label: str
    numbers: list[int] = field(default_factory=list)
    parts: list["Record"] = field(default_factory=list)

    def labelled(self, label: str) -> list["Record"]:
        return [part for part in self.parts if part.label == label]

    def walk(self) -> Iterator["Record"]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Draws:
    def __init__(self, source: int | Record, family: str) -> None:
        """A replay keeps its record's family."""
        self.record = Record(source.label if isinstance(source, Record) else family)
        self._random = Random(source) if isinstance(source, int) else None
        self._replayed = source if isinstance(source, Record) else Record("program")

    def _draw(self, weights: Sequence[float]) -> int:
        if self._random:
            number = self._random.choices(range(len(weights)), weights)[0]
        else:
            left = self._replayed.numbers[len(self.record.numbers) :]
            number = min(left[0], len(weights) - 1) if left else 0
        self.record.numbers.append(number)
        return number

    def pick(self, options: Sequence[T]) -> T:
        return options[self._draw([1] * len(options))]

    def weighted(self, options: Mapping[T, float]) -> T:
        """An option of weight 0 is never taken, not even by a replay."""
        possible = {option: weight for option, weight in options.items() if weight}
        return list(possible)[self._draw(list(possible.values()))]

    def chance(self, probability: float) -> bool:
        return self.weighted({False: 1 - probability, True: probability})

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.pick(range(len(left)))) for _ in items]

    @contextmanager
    def part(self, label: str) -> Iterator[None]:
        outer, replayed = self.record, self._replayed
        left = replayed.labelled(label)[len(outer.labelled(label)) :]
        self.record, self._replayed = Record(label), left[0] if left else Record(label)
        outer.parts.append(self.record)
        yield
        self.record, self._replayed = outer, replayed

    def several(self, label: str, *probabilities: float) -> Iterator[None]:
        """One round for each probability that comes true."""
        for probability in probabilities:
            with self.part(label):
                if self.chance(probability):
                    yield

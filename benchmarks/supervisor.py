"""Runs the cases' workers in batches: they prepare together, and are then timed one at a time."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Literal, Protocol

from benchmarks.builds import Build
from benchmarks.catalog import CASES
from benchmarks.results import Result

STEP_SECONDS = 25  # with the GPU to itself


@dataclass
class Progress:
    """The worker sends one before each step. Once it is ready, it waits for its turn."""

    state: Literal["working", "ready", "done"]
    step: str  # what to blame if nothing more comes
    result: Result


class Worker(Protocol):
    def run(self, pipe: Connection) -> None: ...


class Child:
    def __init__(self, worker: Worker, result: Result) -> None:
        # This process never starts CUDA, so it can fork, and no worker imports PyTorch again.
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=worker.run, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()
        self.progress = Progress("working", "preparing", result)

    def listen(self, seconds: float) -> None:
        """Takes its next message. One that stays silent is ended."""
        try:
            if self.pipe.poll(max(seconds, 0)):
                self.progress = self.pipe.recv()
                return
            failure = "no answer in time"
        except EOFError:
            failure = "the worker died"
        self.progress.result.failures[self.progress.step] = failure
        self.progress.state = "done"
        self.process.kill()
        self.process.join()

    def prepare(self, deadline: float) -> None:
        while self.progress.state == "working":
            self.listen(deadline - time.monotonic())

    def take_turn(self) -> Result:
        if self.progress.state == "ready":
            self.pipe.send(None)
        while self.progress.state != "done":
            self.listen(STEP_SECONDS)
        return self.progress.result


def start_result(name: str, builds: Sequence[Build]) -> Result:
    result = Result(name, CASES[name].groups)
    for build in builds:
        result.builds[build.label] = build.compiled.facts() if build.compiled else {}
        if build.failure:
            result.failures[build.label] = build.failure
    return result


def drop_failed(builds: Sequence[Build], result: Result) -> bool:
    """Whether a build failed on the GPU. It took its worker with it, so the others need another."""
    failed = [build for build in builds if build.compiled and build.label in result.failures]
    for build in failed:
        build.compiled, build.failure = None, result.failures[build.label]
    return bool(failed)


def run(
    builds: Mapping[str, Sequence[Build]],
    make_worker: Callable[[Sequence[Build], Result], Worker],
    jobs: int,
    timeout: float,
) -> Iterator[Result]:
    """`builds` are by case. `jobs` cases prepare at once, within `timeout` seconds."""
    waiting = list(builds)
    while waiting:
        children: list[Child] = []
        try:
            while waiting and len(children) < jobs:
                name = waiting.pop(0)
                result = start_result(name, builds[name])
                if any(build.compiled and build.role == "dfc" for build in builds[name]):
                    children.append(Child(make_worker(builds[name], result), result))
                else:
                    yield result
            deadline = time.monotonic() + timeout
            for child in children:
                child.prepare(deadline)
            for child in children:
                result = child.take_turn()
                if drop_failed(builds[result.case], result):
                    waiting.append(result.case)
                else:
                    yield result
        finally:
            for child in children:
                child.process.kill()
            for child in children:
                child.process.join()

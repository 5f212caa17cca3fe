"""Runs a `Program` in ticks, and turns what its status buffer says into results or errors."""

from __future__ import annotations

import operator
import time
from array import array
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wgfuse.core.errors import DeviceError
from wgfuse.core.program import BufferSpec, Dispatch, FaultSite, Program, Words, tag
from wgfuse.core.status import HALF, STATUS, StatusHeader
from wgfuse.runtime.device import WINDOW_ALIGNMENT, Device, Watcher, Window, size_text
from wgfuse.runtime.faults import decode_fault, dropped_work
from wgfuse.runtime.pace import Pace, PhasedPace

MAX_DISPATCHES = 4096  # One submit has at most so many.
MAX_TICKS = 2**31 - 1  # A runner can count so many, until it is reset.

Fetch = Sequence[str | tuple[str, int]]  # Buffers by name: each whole, or so many of its words.

_outcome = operator.itemgetter(
    StatusHeader.DONE,
    StatusHeader.PROGRESS,
    StatusHeader.FAULT,
    StatusHeader.FINISHED,
    StatusHeader.PAUSE,
)


class Fault(Exception):
    """A thread raised. The caller words the error, as only it knows what a thread stands for."""

    def __init__(
        self, site: FaultSite, stage: str, kernel: str, thread: int, progress: int
    ) -> None:
        self.site = site
        self.stage = stage
        self.kernel = kernel
        self.thread = thread
        self.progress = progress


class Runner:
    """One program's buffers on one device. Use it from one thread at a time."""

    def __init__(self, device: Device, program: Program, attached: str | None = None) -> None:
        """An `attached` buffer lies just after the status, so that one copy can fetch both."""
        self.device = device
        self.progress = 0
        self.dispatches = 0  # This counts all that it has sent.
        self._paused = 0  # The tag of the kernel that is in the middle of its work.
        self._retried = ""  # The kernel at which the next tick is to start, if not the first.
        self._stalls = 0
        self._sent = "", 0  # A stage, and its runs that nothing has waited for.
        self._limits = 0, 0  # The header's STOP_AT and FUEL.
        self._paces: dict[str, Pace] = {}
        self._written: dict[str, bytes] = {}
        self.buffers: dict[str, Window] = {}
        self.copies: dict[int, Window] = {}  # The caller notes its last copies here, by offset.
        self._load(program, program.buffers, attached)

    def _load(
        self, program: Program, fresh: Mapping[str, BufferSpec], attached: str | None = None
    ) -> None:
        """Of its buffers, only the status and those that are `fresh` are made."""
        device, sizes = self.device, {name: max(each.words, 1) for name, each in fresh.items()}
        for name, words in sizes.items():
            if words > device.max_binding_words:
                raise DeviceError(
                    f"This needs {size_text(words)} for its {name}, and {device.info.name} lets a "
                    f"kernel use {size_text(device.max_binding_words)} of one buffer. Make it "
                    'smaller, or use device="cpu".'
                )
        self.program, self._executor = program, device.load(program.kernels)
        sizes[STATUS] = program.status_words
        if attached:
            start = -(-sizes.pop(STATUS) // WINDOW_ALIGNMENT) * WINDOW_ALIGNMENT
            memory = device.allocate(start + sizes[attached])
            self.buffers[STATUS] = Window(memory, 0, start)
            self.buffers[attached] = Window(memory, start, sizes.pop(attached))
        for name, words in sizes.items():
            self.buffers[name] = Window(device.allocate(words), 0, words)
        for name, buffer in fresh.items():
            if buffer.data is not None:
                self.write(name, buffer.data)
        self.words = sum(self.buffers[name].words for name in program.buffers)

    def write(self, name: str, data: Words, offset: int = 0) -> None:
        if len(data):
            window = self.buffers[name]
            window.memory.write(window.offset + offset, data)

    def update(self, name: str, data: Words | array[int]) -> None:
        """Writes the start of a buffer that kernels only read, unless the last update did."""
        content = data.tobytes()
        if self._written.get(name) != content:
            self.write(name, np.frombuffer(content, np.uint32))
            self._written[name] = content

    def read(self, name: str, offset: int = 0, words: int | None = None) -> Words:
        window = self.buffers[name]
        words = window.words - offset if words is None else words
        return window.memory.read(window.offset + offset, words)

    def grow(self, name: str, words: int) -> None:
        """Makes a buffer at least so long. It keeps what it holds."""
        old = self.buffers[name]
        if words > old.words:
            memory = self.device.allocate(words)
            memory.copy_from(old, 0)
            self.buffers[name] = Window(memory, 0, words)
            self.words += words - old.words
            old.memory.free()

    def gather(self, names: Sequence[str]) -> list[Words]:
        """Reads several small buffers, in one wait."""
        return self._executor.submit((), 0, self.buffers, [self.buffers[name] for name in names])

    @property
    def midway(self) -> bool:
        """Whether a tick has begun and not ended."""
        return bool(self._paused)

    def seek(self, progress: int) -> None:
        """Between ticks, sets how many have been run, and lets a program that halted go on."""
        self.write(STATUS, np.array([0, progress], np.uint32), StatusHeader.DONE)
        self.progress = progress

    def reset(self) -> None:
        """Clears the status, so that a program can be run again after a fault or Ctrl-C."""
        self.write(STATUS, np.zeros(self.program.status_words, np.uint32))
        self.progress = self._paused = self._stalls = 0
        self._limits, self._sent, self._retried = (0, 0), ("", 0), ""

    def retry(self, fault: Fault, program: Program) -> None:
        """Switches to a program in which the kernel that faulted has been compiled again.

        The buffers that both programs have keep what they hold. The next run goes on with the same
        tick from that kernel, which must therefore not read what it writes.
        """
        kept = self.program.buffers
        self._load(program, {k: v for k, v in program.buffers.items() if v is not kept.get(k)})
        self.reset()
        self.seek(fault.progress)
        self._retried = fault.kernel
        self._paces.clear()

    def send(self, stage: str, runs: int) -> None:
        """Queues runs of a stage in one pass, at full fuel, for timing. `wait` must follow.

        Nothing paces them, so the caller must know that they are short.
        """
        self._set_limits(MAX_TICKS, self.device.max_fuel)
        self._executor.send(self.program.stages[stage], runs, self.buffers)
        self._sent = stage, self._sent[1] + runs

    def wait(self) -> None:
        """Waits for all that `send` has queued. It raises as `run` does."""
        (stage, runs), self._sent = self._sent, ("", 0)
        (status,) = self.gather([STATUS])
        self._check_status(status, stage, runs)

    def submit(self, stage: str, most: int, fetch: Fetch = ()) -> list[Words]:
        """Runs as many ticks as suit one submit, going by the stage's last ones, up to `most`."""
        return self._run(stage, most, fetch, lambda: True, None)

    def run(
        self,
        stage: str,
        ticks: int = 1,
        fetch: Fetch = (),
        between_submits: Callable[[], object] | None = None,
        watcher: Watcher | None = None,
    ) -> list[Words]:
        """Runs `ticks` more ticks, many to a submit, and returns the buffers named in `fetch`.

        Those come back with the status, in the same wait, so keep them small unless `ticks` is 1.
        It ends early if a kernel halts, or with the present tick if `between_submits` gives True.
        """
        if stage in self._paces:
            self._paces[stage].restart()
        return self._run(stage, ticks, fetch, between_submits, watcher)

    def _run(
        self,
        stage: str,
        ticks: int,
        fetch: Fetch,
        between_submits: Callable[[], object] | None,
        watcher: Watcher | None,
    ) -> list[Words]:
        dispatches = self.program.stages[stage]
        if (pace := self._paces.get(stage)) is None:
            may_pause = (each.threads for each in dispatches if "scratch" in each.buffers)
            phased = any(self.program.kernels[each.kernel].phased for each in dispatches)
            pace = (PhasedPace if phased else Pace)(self.device, max(may_pause, default=1))
            self._paces[stage] = pace
        goal, windows = self.progress + ticks, [self.buffers[STATUS]]
        for each in fetch:
            windows.append(self.buffers[each] if isinstance(each, str) else self._start_of(*each))
        resumed = 0  # The runs that this tick has had since it first paused.
        while True:
            before, resuming = self.progress, bool(self._paused)
            runs = pace.runs_for(goal - before, MAX_DISPATCHES // len(dispatches) or 1)
            stop_at, rest = goal, dispatches
            if pace.pausing and len(dispatches) > 1:
                # What comes before a paused kernel would do nothing, but on a software adapter that
                # takes as long as its work. So it is left out, and the tick is ended by itself.
                tags = [tag(each.kernel) for each in dispatches]
                rest = dispatches[tags.index(self._paused) :] if resuming else dispatches
                runs = min(runs, resumed + 1) if resuming else 1
                stop_at, resumed = before + 1, resumed + runs if resuming else 0
            if self._retried:
                first = [each.kernel for each in dispatches].index(self._retried)
                rest, runs, self._retried = dispatches[first:], 1, ""
            # One run cannot overshoot, so a series of short calls never has to write to the header.
            self._set_limits(stop_at if runs > 1 or ticks > 1 else MAX_TICKS, pace.fuel)
            wanted = windows[:1] if resuming else windows
            started = time.perf_counter()
            status, *fetched = self._executor.submit(rest, runs, self.buffers, wanted, watcher)
            elapsed = time.perf_counter() - started
            self.dispatches += len(rest) * runs
            done = self._check_status(status, stage, runs)
            paused = resuming or self.progress - before < runs
            if ticks == 1 and not paused and not between_submits:  # The pace has nothing to learn.
                return fetched
            pace.update(runs, elapsed, paused, status)
            if between_submits and between_submits() is True:
                goal = self.progress + self.midway
            if done or self.progress == goal:
                return (
                    [memory.read(*part) for memory, *part in windows[1:]] if resuming else fetched
                )
            if watcher and self._paused:
                watcher(self._share_done(dispatches))

    def _start_of(self, name: str, words: int) -> Window:
        return self.buffers[name]._replace(words=words)

    def _set_limits(self, stop_at: int, fuel: int) -> None:
        """Writes STOP_AT and FUEL to the header, unless it has them already."""
        if (stop_at, fuel) != self._limits:
            self.write(STATUS, np.array([stop_at, fuel], np.uint32), StatusHeader.STOP_AT)
            self._limits = stop_at, fuel

    def _share_done(self, dispatches: Sequence[Dispatch]) -> float:
        """The share of the paused kernel's work that is done, by its threads' bookmarks."""
        threads = next(each.threads for each in dispatches if tag(each.kernel) == self._paused)
        return float((self.read("scratch", 0, threads) // HALF).mean()) / (HALF - 1)

    def _check_status(self, status: Words, stage: str, runs: int) -> bool:
        """Raises if a status shows a fault or dropped work, and says whether the run is done.

        Each run leaves a count, so a read-back that never happened cannot pass for one that did.
        """
        done, progress, fault, finished, pause = _outcome(status.data)
        stalls, paused = pause // HALF, pause % HALF
        if fault and not paused:  # Until then, a lower row may yet fault.
            kernel, site, thread = decode_fault(status.tolist(), self.program.kernels.values())
            raise Fault(site, stage, kernel.name, thread, progress)
        counted = progress - self.progress + (stalls - self._stalls) % HALF
        if (counted != runs or finished) and not done:
            advice = 'try fewer rows at a time, or device="cpu"'
            raise dropped_work(self.device, "there is no result", advice)
        self.progress, self._stalls, self._paused = progress, stalls, paused
        return bool(done)

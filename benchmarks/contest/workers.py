"""A process that holds some forms, ready to be timed. It starts with empty caches."""

import gc
import importlib
import multiprocessing
import os
import traceback

from contest import timing

CACHES = [
    "XDG_CACHE_HOME",  # wgfuse's own, and Mesa's.
    "__GL_SHADER_DISK_CACHE_PATH",
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
]

# Workers are forked from a process that has imported the libraries, but has not touched the GPU.
_context = multiprocessing.get_context("forkserver")
preload = _context.set_forkserver_preload


class Failure(Exception):
    pass


def summary(error):
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


class Worker:
    def __init__(self, cache, holder=None):
        """`holder` is the class that holds the forms in the process, if not `_Forms`."""
        self._pipe, theirs = _context.Pipe()
        arguments = theirs, cache, holder or _Forms
        self._process = _context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def ask(self, request, entry, limit):
        """Calls a method of the holder. A worker that takes over `limit` seconds is ended."""
        try:
            self._pipe.send((request, entry))
            if not self._pipe.poll(limit):
                self.stop()
                self._process.join()
                raise Failure(f"took over {limit:g} s")
            answer = self._pipe.recv()
        except (EOFError, OSError):
            raise Failure("its process had ended") from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    @property
    def alive(self):
        return self._process.is_alive()

    def stop(self):
        self._process.kill()


class _Forms:
    def __init__(self):
        self._runs = {}

    def prepare(self, entry):
        """The first call's time, with compiling but not importing or uploading, and its results."""
        module, name = entry.form.maker.rsplit(".", 1)
        maker = getattr(importlib.import_module(module), name)
        run = self._runs[entry] = maker(entry.case, **dict(entry.form.options))
        return timing.timed(run, timing.SHORT_SEARCH if entry.case.method else 1)

    def trial(self, entry):
        if entry.case.method:
            return timing.timed(self._runs[entry], timing.SHORT_SEARCH)[0] / timing.SHORT_SEARCH
        return timing.trial(self._runs[entry])

    def measure(self, entry):
        return (timing.generations if entry.case.method else timing.calls)(self._runs[entry])


def _serve(pipe, cache, holder):
    os.environ.update(dict.fromkeys(CACHES, cache))
    gc.freeze()  # So that no contestant pays for sweeping the others' modules.
    forms = holder()
    while True:
        try:
            request, entry = pipe.recv()
        except EOFError:
            return
        try:
            answer = getattr(forms, request)(entry)
        except Exception as error:
            traceback.print_exc(limit=-4)
            answer = Failure(summary(error))
        pipe.send(answer)

"""A session's pool of lanes (lane.py): one lane for each thread in a run, up to a limit."""

import ctypes
import os
import threading
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import Any

from opscope._backends.tensorrt.engine import LoadedEngine
from opscope._backends.tensorrt.lane import Lane
from opscope._backends.tensorrt.layers import Layer, inspect_layers
from opscope._backends.tensorrt.tensors import Refusal, Tensors
from opscope._capture.levels import cause_of
from opscope._errors import OpscopeError
from opscope._log import logger
from opscope._native import LayerTimes, Recorder, estimated_size
from opscope._words import counted

# Enough lanes for input copies, computation and output copies to overlap. Each lane needs its own
# copy of the engine's scratch memory.
MAX_LANES = 4

_open: "weakref.WeakSet[Lanes]" = weakref.WeakSet()


def _abandon_in_child() -> None:
    """Leak all lanes in a forked child, so that they are never freed, even at exit.

    TensorRT's destructors call CUDA, which does not work after a fork.
    """
    for lanes in _open:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(lanes))
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_in_child)


class Lanes:
    def __init__(self, cuda: Any, loaded: LoadedEngine) -> None:
        self._cuda, self._loaded = cuda, loaded
        self._all: list[Lane] = []
        self._most = MAX_LANES
        self._idle: SimpleQueue[Lane] = SimpleQueue()
        self.give_back = self._idle.put
        self._growing = threading.Lock()
        self._layers: dict[str, Layer] = {}
        self._recorder: Recorder | None = None  # None unless layers are timed.
        _open.add(self)
        try:
            with loaded.on_device:
                self.tensors = Tensors(loaded)
                self._all.append(Lane(cuda, loaded, self.tensors))
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # The frames may refer to the engine.
            # Free the memory now, because the caller may try a smaller engine while it handles the
            # error.
            self.close()
            raise
        self.give_back(self._all[0])

    def time_layers(self, allocate: Callable[[dict[str, int]], Recorder]) -> Recorder:
        """Start timing layers, and return the recorder. Call this before any run.

        `allocate` takes the engine's size and makes a recorder.
        """

        def start(context: Any) -> LayerTimes:
            self._layers = inspect_layers(self._loaded, context)
            layers = max(len(self._layers), self._loaded.engine.num_layers)
            self._recorder = allocate(estimated_size(layers, has_loops=True))
            return self._new_times(self._recorder)

        try:
            with self._loaded.on_device:
                self._all[0].add_twin(self._loaded, start)
        except BaseException:
            self._recorder = None
            raise
        assert self._recorder is not None
        return self._recorder

    def _new_times(self, recorder: Recorder) -> LayerTimes:
        layers = self._layers
        return LayerTimes(recorder, lambda name: layers.get(name, Layer()))

    def take(self) -> Lane:
        """Return an idle lane, or wait for one. Only the caller may use it, until `give_back`."""
        try:
            return self._idle.get_nowait()
        except Empty:
            pass
        # Only one thread at a time creates a lane. The others wait for the first lane to become
        # idle.
        if len(self._all) < self._most and self._growing.acquire(blocking=False):
            try:
                if len(self._all) < self._most:
                    self._grow()
            finally:
                self._growing.release()
        return self._idle.get()

    def _grow(self) -> None:
        with self._loaded.on_device:
            try:
                lane = Lane(self._cuda, self._loaded, self.tensors)
            except OpscopeError as error:
                self._most = len(self._all)
                runs = counted(self._most, "run")
                logger.warning("TensorRT takes no more than %s at once: %s", runs, error)
                return
            self._all.append(lane)
            try:
                if self._recorder is not None:
                    times = self._new_times(self._recorder)
                    try:
                        lane.add_twin(self._loaded, lambda context: times)
                    except Exception as error:
                        times.note_fault(f"a context's layers are not timed: {cause_of(error)}")
            finally:
                self.give_back(lane)

    def close(self) -> None:
        """Free everything on the device. No run may be in flight."""
        if self not in _open:
            return
        _open.discard(self)
        # Ignore errors. An error here is a device fault that a run has already reported. CUDA
        # repeats such a fault until the process ends.
        with suppress(OpscopeError), self._loaded.on_device, ExitStack() as steps:
            steps.callback(setattr, self._loaded, "runtime", None)
            steps.callback(setattr, self._loaded, "engine", None)
            for lane in self._all:
                steps.callback(lane.close)

    @staticmethod
    def forked() -> Refusal:
        return Refusal(
            "this session was opened before a fork, which CUDA does not outlive: open it in the "
            "worker, with none open before, or start workers with 'spawn'"
        )

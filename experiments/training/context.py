"""The generator states and the CUDA stream that keep runs in one process independent."""

import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

# Work that its caller interleaves with other work. It yields False while it is only waiting.
type Coroutine = Iterator[bool]

_free_streams: dict[int, list[torch.cuda.Stream]] = defaultdict(list)  # by device index


def get_generator_states(device: torch.device) -> dict[str, Tensor]:
    states = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return states


def set_generator_states(device: torch.device, states: dict[str, Tensor]) -> None:
    torch.set_rng_state(states["cpu"])
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(states[device.type], device)


def wait_for_device(device: torch.device) -> Coroutine:
    """Yield until the current CUDA stream is idle, so that reading a tensor blocks no other run."""
    if device.type == "cuda":
        while not torch.cuda.current_stream(device).query():
            yield False
    else:
        torch.get_device_module(device).synchronize()


class RunContext:
    """While it is active, torch's global generators and the current stream are one run's own."""

    def __init__(self, device: torch.device) -> None:
        self.stream = self._acquire_stream(device) if device.type == "cuda" else None
        # Graphs that replay concurrently need separate state objects, not copies of the values.
        self.swapped_device = torch.device("cpu") if self.stream else device
        self.states = get_generator_states(self.swapped_device)
        if self.stream:
            self.cuda_generator = torch.cuda.default_generators[self.stream.device_index]
            self.cuda_state = self.cuda_generator.clone_state()

    @contextmanager
    def activate(self) -> Iterator[None]:
        self._swap_generators()
        try:
            if self.stream:
                with torch.cuda.stream(self.stream):
                    yield
            else:
                yield
        finally:
            self._swap_generators()

    def _acquire_stream(self, device: torch.device) -> torch.cuda.Stream:
        """torch deals out 32 streams in turn, and live runs must not share a cuBLAS workspace."""
        torch.cuda.init()
        free = _free_streams[torch.cuda.current_device() if device.index is None else device.index]
        stream = free.pop() if free else torch.cuda.Stream(device)
        weakref.finalize(self, free.append, stream)
        return stream

    def _swap_generators(self) -> None:
        states, self.states = self.states, get_generator_states(self.swapped_device)
        set_generator_states(self.swapped_device, states)
        if self.stream:
            state, self.cuda_state = self.cuda_state, self.cuda_generator.graphsafe_get_state()
            self.cuda_generator.graphsafe_set_state(state)

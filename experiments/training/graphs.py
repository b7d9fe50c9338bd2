"""Replaying work as a CUDA graph, which costs one launch instead of one per kernel."""

import gc
import warnings
from collections.abc import Callable, Hashable

import torch


class CudaGraphRunner:
    """For each key, the first call runs eagerly, and later calls replay a captured graph.

    A replay repeats the kernels with new random draws, and none of the Python. The work must
    therefore read and write tensors that outlive it. It needs an active RunContext.
    """

    def __init__(self) -> None:
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph | None] = {}
        self.pool = torch.cuda.graph_pool_handle()

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        if (
            key not in self.graphs
        ):  # libraries tune and allocate on first use, which capture forbids
            self.graphs[key] = None
            work()
            return
        graph = self.graphs[key] = self.graphs[key] or self._capture(work)
        graph.replay()

    def _capture(self, work: Callable[[], None]) -> torch.cuda.CUDAGraph:
        """Unlike `torch.cuda.graph`, this does not synchronize the device: other runs continue."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.pool)
        gc.disable()  # collecting another run's graph would invalidate the capture
        try:
            with warnings.catch_warnings(action="ignore"):
                # A synchronizing call then raises in torch, before it can corrupt the capture.
                torch.cuda.set_sync_debug_mode("error")
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
            gc.enable()
            graph.capture_end()
        return graph

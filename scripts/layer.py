"""Benchmarks of the library: the layer's forward and backward passes, and mc_predict."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from sd_repro.models.lenet import LeNet
from spectral_dropout import SpectralDropout, fused, insert_after, mc_predict
from spectral_dropout.domain import Domain
from spectral_dropout.stochastic import sampling
from spectral_dropout.transforms import TransformName

from .layer_peers import TwoConvolutions, run_on_torch_dct
from .timing import Workload, benchmark_interleaved, print_table

Layer = Callable[[Tensor], Tensor]

P, TAU, ETA = 0.2, 0.3, 0.3
ROUNDS = 3
CALLS_PER_GRAPH = 10  # a replay of one call would measure the launch of the graph
SAMPLE_COUNT = 50

CUDA_SHAPES = {
    "LeNet's site": (200, 64, 4, 4),
    "NiN's site": (200, 192, 7, 7),
    "ResNet's site": (200, 64, 8, 8),
    "few channels": (200, 20, 16, 16),
}
CPU_SHAPES = CUDA_SHAPES | {
    "large maps": (32, 64, 56, 56),
    "mid-network": (64, 256, 14, 14),
    "many channels": (32, 1024, 7, 7),
    "dense layer": (200, 500, 1, 1),
}
LAYOUTS = {"channels-last": torch.channels_last, "contiguous": torch.contiguous_format}
VARIANTS: list[tuple[TransformName, tuple[int, ...]]] = [
    ("hyper1d", (200, 192, 7, 7)),
    ("spatial2d", (200, 192, 7, 7)),
    ("hyper2d", (200, 192, 7, 7)),
    ("hyper2d", (1, 64, 8, 8)),
    ("hyper2d", (16, 4096, 4, 4)),
    ("hyper2d", (2, 32, 224, 224)),
    ("spatial2d", (2, 32, 224, 224)),
]


def benchmark_layer(device: torch.device) -> None:
    """Compare the layer with its peers, on channels-last ReLU activations."""
    if device.type == "cuda":
        _benchmark_on_cuda(device)
    else:
        _benchmark_on_cpu(device)


def _benchmark_on_cpu(device: torch.device) -> None:
    rows = {}
    for name, shape in CPU_SHAPES.items():
        x = _make_activations(shape, device)
        ours: dict[str, Layer] = {
            "tau": SpectralDropout(P, tau=TAU),
            "eta": SpectralDropout(P, eta=ETA),
        }
        peers: dict[str, Layer] = {
            "torch-dct": partial(run_on_torch_dct, p=P, tau=TAU),
            "Two convolutions": TwoConvolutions(x, P, TAU),
            "nn.Dropout": nn.Dropout(P),
            "eta: convolutions and kthvalue": TwoConvolutions(x, P, None, ETA),
        }
        candidates = _make_workloads(ours | {"products": _run_bare_products} | peers, x)
        for key, workload in _make_workloads(peers, x.contiguous()).items():
            candidates[f"{key}, contiguous"] = workload
        seconds = benchmark_interleaved(candidates, ROUNDS)
        speedups = [
            min(seconds[key], seconds[f"{key}, contiguous"])
            / seconds["eta" if key.startswith("eta") else "tau"]
            for key in peers
        ]
        milliseconds = [1e3 * seconds[key] for key in ours]
        rows[f"{name} {shape}"] = [*milliseconds, seconds["products"] / seconds["tau"], *speedups]
    title = "The layer: its time, and each peer's time over ours, in the peer's faster layout"
    _print_with_mean(title, ["Shape", "tau, ms", "eta, ms", "Bare products", *peers], rows)
    saved = [[key, _measure_saved_bytes(layer, x)] for key, layer in (ours | peers).items()]
    print_table("Memory saved for the backward pass", ["Layer", "Bytes per element"], saved)


def _benchmark_on_cuda(device: torch.device) -> None:
    header = ["Shape", "tau, µs", "Two convolutions", "nn.Dropout", "eta, µs", "eta: eager torch"]
    for mode in ("plain calls", "CUDA-graph replays"):
        rows = {}
        for name, shape in CUDA_SHAPES.items():
            x = _make_activations(shape, device).bfloat16()
            layers: dict[str, Layer] = {
                "tau": SpectralDropout(P, tau=TAU),
                "convolutions": TwoConvolutions(x, P, TAU),
                "dropout": nn.Dropout(P),
                "eta": SpectralDropout(P, eta=ETA),
                "eager": partial(_run_without_triton, SpectralDropout(P, eta=ETA)),
            }
            candidates, call_count = _make_workloads(layers, x), 1
            if mode != "plain calls":
                candidates = {key: _capture_graph(workload) for key, workload in candidates.items()}
                call_count = CALLS_PER_GRAPH
            seconds = benchmark_interleaved(candidates, ROUNDS)
            tau, convolutions, dropout, eta, eager = (
                1e6 * seconds[key] / call_count for key in layers
            )
            rows[f"{name} {shape}"] = [tau, convolutions / tau, dropout / tau, eta, eager / eta]
        title = f"The layer in bfloat16, {mode}: its time, and each peer's time over ours"
        _print_with_mean(title, header, rows)


def benchmark_layer_variants(device: torch.device) -> None:
    """Compare the layer with its peers on other transforms, layouts and sizes."""
    rows = []
    for transform, shape in VARIANTS:
        for layout, memory_format in LAYOUTS.items():
            x = _make_activations(shape, device).contiguous(memory_format=memory_format)
            layers: dict[str, Layer] = {
                "ours": SpectralDropout(P, tau=TAU, transform=transform),
                "torch-dct": partial(run_on_torch_dct, p=P, tau=TAU, transform=transform),
                "dropout": nn.Dropout(P),
            }
            ours, *peers = benchmark_interleaved(_make_workloads(layers, x), ROUNDS).values()
            rows.append([transform, shape, layout, 1e3 * ours, *(peer / ours for peer in peers)])
    header = ["Transform", "Shape", "Layout", "tau, ms", "torch-dct", "nn.Dropout"]
    print_table("Other transforms, layouts and sizes: each peer's time over ours", header, rows)


def benchmark_mc_predict(device: torch.device) -> None:
    """Compare mc_predict with a loop of whole forward passes."""
    from torchvision.models import resnet18

    cases: list[tuple[str, nn.Module, str, tuple[int, ...]]] = [
        ("LeNet", LeNet(1), "pool3", (1, 1, 32, 32)),
        ("LeNet", LeNet(3), "pool3", (50, 3, 32, 32)),
        ("torchvision's ResNet-18", resnet18(), "layer3.0", (2, 3, 64, 64)),
    ]
    rows = []
    for name, model, site, shape in cases:
        if isinstance(model, LeNet):
            model.set_submodule(site, SpectralDropout())
        else:
            insert_after(model, site, SpectralDropout())
        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        x = _make_activations(shape, device)
        candidates: dict[str, Workload] = {
            "ours": partial(mc_predict, model, x, SAMPLE_COUNT),
            "loop": partial(_run_whole_passes, model, x),
        }
        ours, loop = benchmark_interleaved(candidates, ROUNDS).values()
        rows.append([name, site, shape, 1e3 * ours, loop / ours])
    header = ["Network", "Site", "Input", "ms", "A loop of passes over ours"]
    print_table(f"mc_predict, {SAMPLE_COUNT} samples", header, rows)


def _make_activations(shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.randn(shape, device=device).relu().contiguous(memory_format=torch.channels_last)


def _make_workloads(layers: Mapping[str, Layer], x: Tensor) -> dict[str, Workload]:
    gradient = torch.randn_like(x)

    def run_both_passes(layer: Layer) -> object:
        leaf = x.detach().requires_grad_()  # a reused leaf would tie a capture to another stream
        return torch.autograd.grad(layer(leaf), leaf, gradient)

    return {key: partial(run_both_passes, layer) for key, layer in layers.items()}


def _capture_graph(workload: Workload) -> Workload:
    """Capture a workload that has already run, and return a function that replays it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(CALLS_PER_GRAPH):
            workload()

    def replay() -> object:
        graph.replay()
        return workload  # the reference keeps alive the tensors that the graph reads

    return replay


def _run_without_triton(layer: Layer, x: Tensor) -> Tensor:
    previous, fused._is_triton_enabled = fused._is_triton_enabled, False
    try:
        return layer(x)
    finally:
        fused._is_triton_enabled = previous


def _run_bare_products(x: Tensor) -> Tensor:
    domain = Domain(x, 1, "hyper2d")
    return domain.invert(domain.transform(x), x)


def _run_whole_passes(model: nn.Module, x: Tensor) -> object:
    with sampling(model):
        passes = torch.stack([model(x).softmax(1) for _ in range(SAMPLE_COUNT)])
    return passes.mean(0), passes.var(0).sum(1)


def _measure_saved_bytes(layer: Layer, x: Tensor) -> float:
    """Return the bytes per element that autograd keeps, apart from the shared basis."""

    def count_bytes(batch: Tensor) -> int:
        saved: list[Tensor] = []
        hooks: Any = torch.autograd.graph.saved_tensors_hooks
        with hooks(saved.append, lambda _: None):
            layer(batch.detach().requires_grad_())
        return sum({t.data_ptr(): t.untyped_storage().nbytes() for t in saved}.values())

    return (count_bytes(torch.cat([x, x])) - count_bytes(x)) / x.numel()


def _print_with_mean(title: str, header: Sequence[str], rows: dict[str, list[float]]) -> None:
    means = [statistics.geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    rows = rows | {"Geometric mean": means}
    print_table(title, header, [[name, *values] for name, values in rows.items()])

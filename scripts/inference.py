"""Trained models and the two newer baselines, beside what a user would write instead."""

import math
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pywt
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import pil_to_tensor

import sd_repro
from sd_repro.experiments.inference.classifier import Classifier
from sd_repro.experiments.inference.prediction import predict_files
from spectral_dropout import GaussianDropout, WaveletDropout

from .timing import Workload, benchmark_interleaved, print_table, time_workload

# The numbers of images and of stochastic passes.
PREDICTION_CASES = ((1, 0), (10_000, 0), (1, 100), (200, 100))
LAYER_SHAPES = ((200, 64, 4, 4), (200, 96, 16, 16))


def _predict_ours(model: Classifier, paths: list[Path], samples: int, device: torch.device) -> None:
    list(predict_files(model, paths, samples, device))


@torch.no_grad()
def _predict_in_a_loop(
    model: Classifier, paths: list[Path], samples: int, device: torch.device
) -> None:
    for start in range(0, len(paths), 200):
        images = [pil_to_tensor(Image.open(path)) for path in paths[start : start + 200]]
        inputs = model.preprocess(torch.stack(images).to(device))
        model.network(inputs).softmax(1).max(1).indices.tolist()
        if samples:
            passes = [model.network.train()(inputs).softmax(1) for _ in range(samples)]
            torch.stack(passes).var(0).sum(1).tolist()
            model.eval()


def benchmark_inference(device: torch.device) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        settings = ("profile=smoke", "dataset=mnist", "device=cpu", "quiet=true")
        record = sd_repro.train(*settings, f"results_dir={name}", f"data_dir={name}")
        model = sd_repro.load_model(directory / "checkpoints" / f"{record['name']}.pt").to(device)
        digits = np.random.default_rng(0).integers(0, 256, (100, 28, 28), dtype=np.uint8)
        paths = [directory / f"{index}.png" for index in range(len(digits))]
        for digit, path in zip(digits, paths, strict=True):
            Image.fromarray(digit).save(path)
        rows = []
        for count, samples in PREDICTION_CASES:
            arguments = model, (paths * count)[:count], samples, device
            candidates: dict[str, Workload] = {
                "ours": partial(_predict_ours, *arguments),
                "loop": partial(_predict_in_a_loop, *arguments),
            }
            if count == 1:
                seconds, loop_seconds = benchmark_interleaved(candidates).values()
            else:
                seconds, loop_seconds = map(time_workload, candidates.values())
            rows.append([f"{count:,}", samples, 1000 * seconds, loop_seconds / seconds])
    header = ["PNG files", "Samples", "Milliseconds", "A PyTorch loop over ours"]
    print_table("Predicting with LeNet and spectral dropout", header, rows)


def _multiply_by_noise(x: Tensor, p: float) -> Tensor:
    return x * (1 + math.sqrt(p / (1 - p)) * torch.randn_like(x))


def _drop_bands_by_convolution(x: Tensor, filters: Tensor, p: float) -> Tensor:
    """For maps with even sides. `filters` holds the four bands' filters, for each channel."""
    channels = x.shape[1]
    gains = F.pad(F.dropout(x.new_ones(len(x), 3), p), (1, 0), value=1).repeat(1, channels)
    x = x.contiguous()  # on a CPU, these convolutions are several times slower in channels-last
    bands = F.conv2d(x, filters, stride=2, padding=4, groups=channels)
    bands = bands * gains[..., None, None]
    return F.conv_transpose2d(bands, filters, stride=2, padding=4, groups=channels)


def _run_both_passes(layer: Callable[[Tensor], Tensor], x: Tensor, gradient: Tensor) -> None:
    torch.autograd.grad(layer(x), x, gradient)


def benchmark_baselines(device: torch.device) -> None:
    taps = torch.tensor(pywt.Wavelet("db3").filter_bank[2:], device=device)
    filters = torch.einsum("ah,bw->abhw", taps, taps).reshape(4, 1, 6, 6)
    rows = []
    for shape in LAYER_SHAPES:
        x = torch.randn(shape, device=device).contiguous(memory_format=torch.channels_last)
        layers: dict[str, Callable[[Tensor], Tensor]] = {
            "nn.Dropout": nn.Dropout(0.2),
            "GaussianDropout": GaussianDropout(0.2),
            "randn_like": partial(_multiply_by_noise, p=0.2),
            "WaveletDropout": WaveletDropout(0.2),
            "conv2d": partial(
                _drop_bands_by_convolution, filters=filters.repeat(shape[1], 1, 1, 1), p=0.2
            ),
        }
        x, gradient = x.requires_grad_(), torch.ones_like(x)
        workloads = {k: partial(_run_both_passes, f, x, gradient) for k, f in layers.items()}
        seconds = benchmark_interleaved(workloads, rounds=3)
        for name, peer in (("GaussianDropout", "randn_like"), ("WaveletDropout", "conv2d")):
            ratios = (seconds[other] / seconds[name] for other in ("nn.Dropout", peer))
            rows.append([name, "x".join(map(str, shape)), 1000 * seconds[name], *ratios])
    header = ["Layer", "Input", "Milliseconds", "nn.Dropout over ours", "Plain torch over ours"]
    print_table("The baselines, forward and backward", header, rows)

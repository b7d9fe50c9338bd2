"""The preprocessing recipes, beside the same mathematics in NumPy and SciPy."""

from functools import partial

import numpy as np
import torch
from scipy import linalg, ndimage

from sd_repro.experiments.data.images import Array
from sd_repro.experiments.data.preprocessing import preprocess

from .timing import Workload, benchmark_interleaved, print_table


def _run_zca_in_numpy(pixels: Array) -> Array:
    rows = (pixels - pixels.mean(0)).reshape(len(pixels), -1)
    deviation = rows.std(1, ddof=1, keepdims=True)
    rows = (rows - rows.mean(1, keepdims=True)) * deviation.mean() / np.maximum(deviation, 40)
    values, vectors = linalg.eigh(np.cov(rows.T, bias=True), driver="evd")
    gains = np.sqrt(values.mean()) / np.maximum(np.sqrt(np.abs(values)), 10)
    whitened = rows @ ((vectors * gains) @ vectors.T)
    return np.asarray(whitened / whitened.std())


def _run_lcn_in_scipy(pixels: Array) -> Array:
    blur = partial(ndimage.gaussian_filter, sigma=2, radius=3, mode="mirror", axes=(1, 2))
    x = (pixels - pixels.mean(0)).astype(np.float32)
    x -= blur(x)
    deviation = np.sqrt(blur(x**2))
    y = x / np.maximum(deviation, deviation.mean((1, 2), keepdims=True))
    return np.asarray(y / y.std())


def benchmark_preprocessing(device: torch.device) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (20_000, 32, 32, 3), dtype=np.uint8)
    rows = []
    for recipe, peer in (("zca", _run_zca_in_numpy), ("lcn", _run_lcn_in_scipy)):
        candidates: dict[str, Workload] = {
            "ours": partial(preprocess, recipe, pixels, pixels[:1]),
            "peer": partial(peer, pixels),
        }
        seconds, peer_seconds = benchmark_interleaved(candidates, rounds=1).values()
        rows.append([recipe, seconds, peer_seconds / seconds])
    print_table(
        "Preprocessing 20,000 images", ["Recipe", "Seconds", "NumPy and SciPy over ours"], rows
    )

"""Gaussian dropout against SciPy, and wavelet dropout against PyWavelets."""

import copy
import itertools

import numpy as np
import pytest
import pywt
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from torch import nn

from spectral_dropout import GaussianDropout, WaveletDropout, mc_predict
from spectral_dropout.wavelet import scale_bands

LAYERS = [GaussianDropout, WaveletDropout]
LAYOUTS = [torch.contiguous_format, torch.channels_last]


def run_pywavelets(sample, gains):
    """`gains` are of the approximation, then the vertical, horizontal and diagonal details."""
    approximation, (horizontal, vertical, diagonal) = pywt.dwt2(sample.numpy(), "db3", "zero")
    details = horizontal * gains[2], vertical * gains[1], diagonal * gains[3]
    output = pywt.idwt2((approximation * gains[0], details), "db3", "zero")
    return output[:, : sample.shape[1], : sample.shape[2]]


@given(height=st.integers(1, 17), width=st.integers(1, 17), layout=st.sampled_from(LAYOUTS))
def test_band_gains_equal_pywavelets(height, width, layout):
    x, gains = torch.randn(2, 3, height, width).double(), torch.randn(2, 2, 2).double()
    actual = scale_bands(x.contiguous(memory_format=layout), gains)
    expected = list(map(run_pywavelets, x, gains.flatten(1).numpy()))
    np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_each_sample_drops_each_band_independently():
    sample, p = torch.randn(2, 5, 4).double(), 0.25
    masks = np.array(list(itertools.product([0, 1], repeat=3)))
    candidates = np.array([run_pywavelets(sample, [1, *mask / (1 - p)]) for mask in masks])
    outputs = WaveletDropout(p)(sample.expand(4000, -1, -1, -1)).numpy()
    distances = np.abs(outputs[:, None] - candidates).max((2, 3, 4))
    assert distances.min(1).max() < 1e-10
    expected_counts = 4000 * np.where(masks, 1 - p, p).prod(1)
    assert stats.chisquare(np.bincount(distances.argmin(1)), expected_counts).pvalue > 0.01


def test_wavelet_dropout_with_p_1_keeps_the_approximation():
    x = torch.randn(1, 2, 6, 6)
    expected = run_pywavelets(x[0], [1, 0, 0, 0])
    np.testing.assert_allclose(WaveletDropout(1)(x)[0], expected, atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("p", [0.1, 0.5, 0.8])
def test_gaussian_factors_have_the_variance_of_dropout(p, layout):
    x = (torch.rand(50, 8, 5, 5) + 1).contiguous(memory_format=layout)
    factors = (GaussianDropout(p)(x) / x).flatten()
    deviation = stats.bernoulli(1 - p).std() / (1 - p)
    assert stats.kstest(factors, stats.norm(1, deviation).cdf).pvalue > 0.01


@pytest.mark.parametrize("layer_class", LAYERS)
def test_gradient_equals_finite_differences(layer_class):
    def run_seeded(x):
        torch.manual_seed(1)
        return layer_class(0.5)(x)

    assert torch.autograd.gradcheck(run_seeded, torch.randn(3, 2, 3, 4).double().requires_grad_())


@pytest.mark.parametrize("layer_class", LAYERS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("batch_size", [0, 2])
def test_dtype_and_layout_are_kept_under_autocast(layer_class, layout, dtype, batch_size):
    x = torch.randn(batch_size, 3, 4, 5, dtype=dtype).contiguous(memory_format=layout)
    with torch.autocast("cpu"):
        y = layer_class()(x)
    assert (y.shape, y.dtype) == (x.shape, dtype)
    assert not batch_size or y.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("layer_class", LAYERS)
def test_layer_samples_only_in_training_and_in_mc_predict(layer_class):
    x, layer = torch.randn(4, 3, 4, 4), layer_class(0.5).eval()
    assert layer(x) is x and layer_class(0)(x) is x
    model = nn.Sequential(copy.deepcopy(layer), nn.Flatten())
    assert (mc_predict(model, x, samples=20).variance > 0).all()


@pytest.mark.parametrize("layer_class", LAYERS)
def test_layer_traces_as_one_graph_and_reads_no_value(layer_class):
    x, layer = torch.randn(4, 3, 4, 4), layer_class(0.5)
    assert layer(x.to("meta")).shape == x.shape
    outputs = []
    for module in (
        layer,
        torch.compile(layer, backend="eager", fullgraph=True),
        torch.fx.symbolic_trace(layer),
    ):
        torch.manual_seed(1)
        outputs.append(module(x))
    torch.testing.assert_close(outputs[1:], outputs[:1] * 2)


@pytest.mark.cuda
@pytest.mark.parametrize("layer_class", LAYERS)
def test_each_replay_of_a_cuda_graph_draws_again(layer_class):
    x, layer = torch.randn(64, 3, 4, 4, device="cuda"), layer_class(0.5)
    layer(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = layer(x)
    graph.replay()
    first = y.clone()
    graph.replay()
    assert y.isfinite().all() and not torch.equal(first, y)


def test_invalid_arguments_are_named():
    with pytest.raises(ValueError, match=r"below 1.*got 1"):
        GaussianDropout(1)
    with pytest.raises(ValueError, match=r"got 1\.5"):
        WaveletDropout().p = 1.5
    with pytest.raises(ValueError, match=r"\(N, C, H, W\), got torch.float32 \(2, 3\)"):
        WaveletDropout()(torch.zeros(2, 3))

"""The layer against SciPy and closed forms."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import fft, stats

from spectral_dropout import SpectralDropout, cpu_backend, fused, spectral_dropout
from spectral_dropout.masks import draw_bernoulli_mask
from spectral_dropout.transforms import build_dct_matrix, find_squarest_grid

TRANSFORMS = ["hyper1d", "hyper2d", "spatial2d"]
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
GRIDS = {1: (1, 1), 7: (1, 7), 9: (3, 3), 20: (4, 5), 50: (5, 10), 101: (1, 101), 192: (12, 16)}


def run_scipy(x, transform, tau=None, eta=None):
    """Eval mode by SciPy, for (N, C, H, W)."""
    axes = {"hyper1d": (1,), "hyper2d": (1, 2), "spatial2d": (2, 3)}[transform]
    grid = x.reshape(len(x), *GRIDS[x.shape[1]], *x.shape[2:]) if transform == "hyper2d" else x
    coefficients = fft.dctn(grid, axes=axes, norm="ortho")
    for sample in coefficients:
        descending = np.sort(np.abs(sample), axis=None)[::-1]
        if eta is not None:
            sample[np.abs(sample) < descending[max(1, round(eta * sample.size)) - 1]] = 0
        else:
            sample[np.abs(sample) <= tau] = 0
    return fft.idctn(coefficients, axes=axes, norm="ortho").reshape(x.shape)


@pytest.mark.parametrize("transform", TRANSFORMS)
@given(
    channels=st.sampled_from(list(GRIDS)),
    height=st.sampled_from([1, 3, 7, 11]),
    width=st.sampled_from([1, 2, 5, 13]),
    threshold=st.sampled_from(
        [{"tau": 0.0}, {"tau": 0.8}, {"eta": 0.01}, {"eta": 0.3}, {"eta": 1}]
    ),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_eval_equals_scipy(transform, channels, height, width, threshold, layout):
    x = torch.randn(2, channels, height, width, dtype=torch.float64)
    layer = SpectralDropout(transform=transform, **threshold).eval()
    actual = layer(x.contiguous(memory_format=layout))
    np.testing.assert_allclose(actual, run_scipy(x.numpy(), transform, **threshold), atol=1e-10)


@pytest.mark.parametrize("length", [1, 2, 7, 97, 1024])
def test_the_basis_is_the_dct_and_not_its_transpose(length):
    expected = fft.dct(np.eye(length), axis=0, norm="ortho")
    np.testing.assert_allclose(
        build_dct_matrix((length,), torch.float32, "cpu"), expected, atol=1e-6
    )


def test_grids():
    assert {count: find_squarest_grid(count) for count in GRIDS} == GRIDS
    assert find_squarest_grid(500) == (20, 25)


def test_the_threshold_is_strict_and_on_magnitudes():
    x = torch.tensor([[-2.0], [-1.0], [0.5], [1.0], [2.0]])  # one channel: the DCT is the identity
    assert spectral_dropout(x, tau=1, training=False).flatten().tolist() == [-2, 0, 0, 0, 2]


def test_ties_at_the_cut_are_kept():
    x = torch.tensor([[[3.0, 2.0, -2.0, 1.0]], [[1.0, 1.0, 1.0, 1.0]], [[0.0] * 4]])
    actual = spectral_dropout(x, eta=0.5, dim=1, training=False)
    assert actual[:, 0].tolist() == [[3, 2, -2, 0], [1] * 4, [0] * 4]


@given(
    values=arrays(np.int8, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-2, 2)),
    eta=st.floats(0.01, 1),
    dtype=st.sampled_from(DTYPES),
)
def test_eta_keeps_what_fewer_than_k_magnitudes_exceed(values, eta, dtype):
    magnitudes, kept_count = np.abs(values), max(1, round(eta * values.shape[1]))
    larger_counts = (magnitudes[:, None, :] > magnitudes[:, :, None]).sum(2)
    expected = torch.tensor(values * (larger_counts < kept_count), dtype=dtype)
    layer = SpectralDropout(eta=eta, transform=torch.eye).eval()
    for run in (layer, torch.func.functionalize(layer)):
        assert torch.equal(run(torch.tensor(values, dtype=dtype)), expected)


def test_the_default_threshold_erases_no_sample_of_relu_features():
    x = torch.randn(2000, 4).relu()
    assert torch.equal(SpectralDropout().eval()(x).any(1), x.any(1))


@pytest.mark.parametrize("as_function", [False, True])
def test_a_custom_basis_has_one_vector_per_row(as_function):
    basis, x = (
        stats.ortho_group.rvs(6, random_state=0),
        np.random.default_rng(0).normal(size=(5, 6)),
    )
    coefficients = x @ basis.T
    transform = (lambda count: torch.tensor(basis)) if as_function else torch.tensor(basis)
    actual = spectral_dropout(torch.tensor(x), tau=0.5, transform=transform, training=False)
    np.testing.assert_allclose(actual, (coefficients * (abs(coefficients) > 0.5)) @ basis)


@settings(max_examples=150)
@given(
    shape=st.tuples(*map(st.sampled_from, [(1, 5), list(GRIDS), (1, 3, 11), (2, 13)])),
    order=st.sampled_from([(0, 1, 2, 3), (0, 2, 3, 1), (3, 1, 0, 2)]),
    dtype=st.sampled_from(DTYPES),
    transform=st.sampled_from(TRANSFORMS),
    threshold=st.sampled_from([{"tau": 0.5}, {"eta": 0.3}, {"eta": 1}]),
    p=st.sampled_from([0, 0.001, 0.2, 1]),
    gradient=st.sampled_from(["masked", "straight_through"]),
    block_size=st.sampled_from([1, 100]),
)
def test_blocks_equal_composite_operations(
    shape, order, dtype, transform, threshold, p, gradient, block_size
):
    layer = SpectralDropout(p, transform=transform, gradient=gradient, **threshold)
    torch.manual_seed(0)
    x = torch.empty_permuted(shape, order, dtype=dtype).normal_().requires_grad_()
    upstream, results = torch.randn(shape, dtype=dtype), []
    for backend in (cpu_backend, None):
        torch.manual_seed(1)
        with (
            patch.object(fused, "get_device_backend", return_value=backend),
            patch.object(cpu_backend, "BLOCK_SIZE", block_size),
        ):
            output = layer(x)
        assert output.stride() == x.stride()
        results.append([output, *torch.autograd.grad(output, x, upstream)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("threshold", [{"tau": 0.5}, {"eta": 0.4}])
def test_the_masked_gradient_is_the_derivative(transform, threshold):
    def layer(x):
        torch.manual_seed(1)
        return spectral_dropout(x, transform=transform, **threshold)

    x = torch.randn(2, 6, 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)


def test_straight_through_obeys_only_the_random_mask():
    x, upstream = torch.randn(3, 6, 2, 2, requires_grad=True), torch.randn(3, 6, 2, 2)

    def run(**options):
        torch.manual_seed(1)
        y = spectral_dropout(x, 0.3, **options)
        return y, torch.autograd.grad(y, x, upstream)[0]

    y, gradient = run(tau=0.7, gradient="straight_through")
    torch.testing.assert_close(y, run(tau=0.7)[0])
    torch.testing.assert_close(gradient, run(eta=1)[1])
    assert not torch.allclose(gradient, run(tau=0.7)[1])


@pytest.mark.parametrize("rescale", [True, False])
def test_the_mean_training_pass_is_the_eval_pass(rescale):
    layer, x = SpectralDropout(0.4, rescale=rescale), torch.randn(1, 12, 2, 2)
    passes = layer(x.expand(20000, -1, -1, -1))
    assert passes.std(0).mean() > 0.2
    torch.testing.assert_close(passes.mean(0), layer.eval()(x)[0], atol=0.03, rtol=0)
    unpruned = spectral_dropout(x, 0.4, eta=1, rescale=rescale, training=False)
    np.testing.assert_allclose(unpruned, x * (1 if rescale else 0.6), atol=1e-5)


@pytest.mark.parametrize("p", [0.001, 0.2, 0.5, 0.9, 0.999])
def test_draws_have_the_right_rate_in_every_lane_and_are_independent(p):
    dropped = 1 - draw_bernoulli_mask(torch.empty(100_000, 4), p).long()
    for lane in dropped.T:
        assert stats.binomtest(int(lane.sum()), 100_000, p).pvalue > 1e-4
    both = int((dropped[:, 0] * dropped[:, 1]).sum())
    assert stats.binomtest(both, 100_000, p * p).pvalue > 1e-4


def test_p_of_one_drops_everything():
    assert not SpectralDropout(1.0)(torch.randn(2, 8)).any()


@pytest.mark.parametrize("batch_size", [3, 20_000])  # the larger one runs block by block
def test_signed_threshold_equals_scipy(batch_size):
    x = torch.randn(batch_size, 16, dtype=torch.float64)
    layer = SpectralDropout(tau=0.3, transform="hyper1d", signed=True).eval()
    coefficients = fft.dct(x.numpy(), norm="ortho")
    expected = fft.idct(coefficients * (coefficients > 0.3), norm="ortho")
    np.testing.assert_allclose(layer(x), expected, atol=1e-10)
    assert layer.retained(x) == pytest.approx((coefficients > 0.3).mean())


def test_signed_eta_keeps_the_largest_positive_coefficients():
    x = torch.tensor([[[-5.0, 2.0, 1.0, 3.0]], [[-1.0, -2.0, -3.0, 4.0]]])
    actual = spectral_dropout(x, eta=0.5, dim=1, signed=True, training=False)
    assert actual[:, 0].tolist() == [[0, 2, 0, 3], [0, 0, 0, 4]]


def test_rescale_never_scales_in_neither_mode():
    layer, x = SpectralDropout(0.4, eta=1, rescale="never"), torch.full((100, 1), 3.0)
    assert layer(x).unique().tolist() == [0, 3]
    assert torch.equal(layer.eval()(x), x)

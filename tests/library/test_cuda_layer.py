"""The layer on CUDA, against SciPy's DCT in float64 and against the torch operations.

With TRITON_INTERPRET=1, the tests that need no GPU run the kernels on CPU tensors.
"""

import os

import numpy as np
import pytest
import torch
from scipy import fft, stats
from torch import nn
from torch.autograd import forward_ad
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from spectral_dropout import SpectralDropout, cache, fused, mc_predict, transforms

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if IS_INTERPRETED else "cuda"
GRIDS = {20: (4, 5), 32: (4, 8), 50: (5, 10), 64: (8, 8), 192: (12, 16), 500: (20, 25)}
TAU, ETA = {"tau": 0.3}, {"eta": 0.3}

pytestmark = [] if IS_INTERPRETED else [pytest.mark.cuda]
both_thresholds = pytest.mark.parametrize("threshold", [TAU, ETA], ids=["tau", "eta"])


@pytest.fixture(autouse=True)
def route_cpu_tensors_to_the_interpreter(monkeypatch):
    if IS_INTERPRETED:
        from spectral_dropout import triton_backend

        monkeypatch.setattr(fused, "get_device_backend", lambda device: triton_backend)
        monkeypatch.setattr(transforms, "MAX_DENSE_ON_CPU", transforms.MAX_DENSE_ON_GPU)


def make_input(channels=64, side=4, dtype=torch.bfloat16, batch_size=200):
    """Channels-last ReLU activations. The defaults are shared, so that few kernels compile."""
    shape = 2 if IS_INTERPRETED else batch_size, side, side, channels
    return torch.randn(shape, device=DEVICE).relu().to(dtype).movedim(-1, 1).requires_grad_()


def build_scipy_basis(rows, columns):
    factors = (fft.dct(np.eye(side), axis=0, norm="ortho") for side in (rows, columns))
    return torch.from_numpy(np.kron(*factors)).to(DEVICE)


def multiply_channels(matrix, x):
    return torch.einsum("kc,nchw->nkhw", matrix, x.detach().double())


def get_saved_mask(output):
    assert output.grad_fn.name() == "FusedSpectralDropoutBackward", "the kernels did not run"
    return output.grad_fn.saved_tensors[0].bool()


def assert_rounds_to(actual, expected):
    """Allow the error of a float32 computation, and one rounding to the dtype of `actual`."""
    assert_close(actual.double(), expected.double(), atol=5e-5, rtol=torch.finfo(actual.dtype).eps)


def run_on_torch_operations(function, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused, "get_device_backend", lambda device: None)
        return function(*arguments)


def assert_layer_matches_scipy(x, threshold):
    basis = build_scipy_basis(*GRIDS[x.shape[1]])
    coefficients = multiply_channels(basis, x)
    magnitudes, cut = coefficients.abs(), threshold.get("tau")
    if cut is None:
        cut = magnitudes.flatten(1).topk(round(0.3 * x[0].numel())).values[:, -1, None, None, None]
    for p in (0, 0.25):
        output = SpectralDropout(p, **threshold)(x)
        assert (output.dtype, output.stride()) == (x.dtype, x.stride())
        mask, upstream = get_saved_mask(output), torch.randn_like(x)
        assert not mask[magnitudes < cut - 3e-5].any()
        drawn = mask[magnitudes > cut + 3e-5]
        assert stats.binomtest(int((~drawn).sum()), len(drawn), p).pvalue > 1e-5
        assert_rounds_to(output, multiply_channels(basis.T, coefficients * mask) / (1 - p))
        expected = multiply_channels(basis.T, multiply_channels(basis, upstream) * mask) / (1 - p)
        assert_rounds_to(torch.autograd.grad(output, x, upstream)[0], expected)


@pytest.mark.parametrize(
    ("channels", "side", "threshold"),
    [(64, 4, TAU), (64, 4, ETA), (64, 8, ETA), (32, 16, TAU), (20, 16, ETA), (50, 4, ETA),
     (192, 7, TAU), (192, 7, ETA), (500, 1, ETA)],
    ids=str,
)  # fmt: skip
def test_bfloat16_matches_scipy(channels, side, threshold):
    assert_layer_matches_scipy(make_input(channels, side), threshold)


@both_thresholds
def test_float32_matches_scipy(threshold):
    assert_layer_matches_scipy(make_input(dtype=torch.float32, batch_size=1000), threshold)


def test_contiguous_float16_matches_scipy():
    assert_layer_matches_scipy(make_input(20, 7, torch.float16).contiguous(), TAU)


@pytest.mark.parametrize("transform", ["hyper1d", "hyper2d", "spatial2d"])
@both_thresholds
def test_float64_matches_the_cpu(transform, threshold):
    layer = SpectralDropout(transform=transform, **threshold).eval()
    x = make_input(192, 7, torch.float64, batch_size=8)
    assert_close(layer(x).cpu(), layer(x.cpu()))


def test_spatial2d_matches_torch_operations():
    layer = SpectralDropout(tau=0.3, transform="spatial2d").eval()
    x = make_input(8, 4, torch.float32, batch_size=3)
    assert get_saved_mask(layer(x)).any()
    assert_rounds_to(layer(x), run_on_torch_operations(layer, x))


@pytest.mark.parametrize(
    "options",
    [{"tau": 0}, {"tau": 1}, {"eta": 1e-9}, {"eta": 0.3}, {"eta": 0.9}, {"eta": 0.99999},
     {"tau": 1, "gradient": "straight_through"}, {"eta": 0.3, "gradient": "straight_through"},
     {"eta": 0.3, "p": 1}, {"tau": 1, "p": 1}],
    ids=str,
)  # fmt: skip
def test_ties_zeros_and_nan_match_torch_operations(options):
    layer = SpectralDropout(transform=torch.eye(64), **{"p": 0} | options)
    x = make_input().detach().round()  # integers, which the identity transform keeps exact
    x[0], x[1, 0, 0, 0] = 0, torch.nan
    upstream = torch.randn_like(x.requires_grad_()).contiguous()  # in the other layout
    outputs = layer(x), run_on_torch_operations(layer, x)
    assert_close(*outputs, equal_nan=True)
    assert_close(*(torch.autograd.grad(output, x, upstream)[0] for output in outputs))


@both_thresholds
def test_straight_through_gradient_obeys_only_the_random_mask(threshold):
    x, outputs = make_input(), []
    for gradient in ("masked", "straight_through"):
        torch.manual_seed(1)
        outputs.append(SpectralDropout(0.5, gradient=gradient, **threshold)(x))
    kept, drawn = map(get_saved_mask, outputs)
    assert torch.equal(*outputs) and drawn[kept].all()
    assert stats.binomtest(int(drawn.sum()), drawn.numel(), 0.5).pvalue > 1e-5


@pytest.mark.parametrize("threshold", [{"tau": 0}, {"eta": 1}], ids=["tau", "eta"])
def test_draws_are_uncorrelated_at_every_lag(threshold):
    mask = get_saved_mask(SpectralDropout(0.5, **threshold)(make_input()))
    signs = mask.movedim(1, -1).flatten().double().cpu().numpy() * 2 - 1
    autocorrelation = fft.irfft(np.abs(fft.rfft(signs)) ** 2)
    assert np.abs(autocorrelation[1:]).max() < 7 * len(signs) ** 0.5


@both_thresholds
def test_autocast_and_matmul_precision_change_nothing(threshold):
    layer, x = SpectralDropout(**threshold).eval(), make_input(dtype=torch.float32)
    torch.set_float32_matmul_precision("high")
    try:
        with torch.autocast(DEVICE, torch.bfloat16):
            actual = layer(x)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert torch.equal(actual, layer(x))


def test_other_autograd_modes_match_the_first_derivative():
    layer, x = SpectralDropout(0, **TAU), make_input(dtype=torch.float32, batch_size=3)
    output, upstream = layer(x), torch.randn_like(x).requires_grad_()

    def differentiate(vector, **options):
        return torch.autograd.grad(output, x, vector, retain_graph=True, **options)[0]

    expected = differentiate(upstream)  # the Jacobian is symmetric
    second_order = differentiate(upstream, create_graph=True)
    assert_rounds_to(torch.autograd.grad(second_order, upstream, upstream)[0], expected)
    assert_rounds_to(differentiate(upstream[None], is_grads_batched=True)[0], expected)
    assert_rounds_to(torch.func.vjp(layer, x)[1](upstream)[0], expected)
    with forward_ad.dual_level():
        dual = layer(forward_ad.make_dual(x.detach(), upstream.detach()))
        assert_rounds_to(forward_ad.unpack_dual(dual).tangent, expected)


def test_activation_checkpointing_repeats_the_mask():
    layer, x, gradients = SpectralDropout(0.5), make_input(), []
    for run in (layer, lambda x: checkpoint(layer, x, use_reentrant=False)):
        torch.manual_seed(1)
        gradients += torch.autograd.grad(run(x).relu_(), x, x)
    assert torch.equal(*gradients)


@pytest.mark.cuda
@both_thresholds
def test_graph_replays_equal_eager_calls(threshold):
    layer, x = SpectralDropout(**threshold), make_input()

    def run_step():
        leaf = x.detach().requires_grad_()
        output = layer(leaf)
        return torch.stack([output.detach(), *torch.autograd.grad(output, leaf, x.detach())])

    torch.manual_seed(1)
    expected = torch.stack([run_step() for _ in range(3)])
    expected_retained = layer.retained(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result, retained = run_step(), layer.retained(x)
    for channels in range(1, 2 * cache.MAX_ENTRIES):  # evicts the basis that the graph reads
        SpectralDropout(transform="hyper1d").retained(torch.ones(1, channels, device="cuda"))
    torch.manual_seed(1)
    replays = []
    for _ in expected:
        graph.replay()
        replays.append(result.clone())
    assert torch.equal(torch.stack(replays), expected) and not torch.equal(*expected[:2])
    assert_close(retained, expected_retained, atol=1e-3, rtol=0)


@pytest.mark.cuda
def test_basis_built_during_a_capture_stays_out_of_the_cache():
    layer, x = SpectralDropout().eval(), make_input()
    expected = layer(x)
    cache._recent.clear()
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        replayed = layer(x)
    assert torch.equal(layer(x), expected)
    graph.replay()
    assert torch.equal(replayed, expected)


@pytest.mark.cuda
def test_compiled_layer_draws_new_masks_and_repeats_under_a_seed():
    layer = torch.compile(SpectralDropout(), backend="aot_eager", fullgraph=True)
    x = make_input(batch_size=8)

    def run_passes():
        torch.manual_seed(0)
        return torch.stack([layer(x).detach().float() for _ in range(5)])

    first = run_passes()
    assert len(first.unique(dim=0)) == 5 and torch.equal(first, run_passes())


@pytest.mark.cuda
def test_mc_predict_samples_only_with_positive_p():
    model = nn.Sequential(SpectralDropout(), nn.Flatten(), nn.Linear(1024, 3)).cuda()
    x = make_input(dtype=torch.float32, batch_size=4)
    assert (mc_predict(model, x).variance > 0).all()
    model[0].p = 0
    with pytest.raises(ValueError, match="nothing to sample"):
        mc_predict(model, x)

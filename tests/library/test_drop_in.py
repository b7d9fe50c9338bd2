"""The layer works wherever nn.Dropout does."""

import copy
import os
import pickle
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import spectral_dropout
from spectral_dropout import ClassicDropout, DropConnect, SpectralDropout
from spectral_dropout.cache import _recent

THRESHOLDS = [{"tau": 0.3}, {"eta": 0.3}]


def test_the_library_works_in_an_environment_with_only_torch(tmp_path):
    """Link torch and its requirements into one directory, and hide the site-packages."""
    pending, entries = ["torch"], {Path(spectral_dropout.__file__).parent}
    for name in pending:
        distribution = metadata.distribution(name)
        entries |= {distribution.locate_file(file.parts[0]) for file in distribution.files}
        for requirement in map(Requirement, distribution.requires or []):
            is_needed = not requirement.marker or requirement.marker.evaluate()
            if is_needed and requirement.name not in [*pending, "triton"]:
                pending.append(requirement.name)
    for entry in entries:
        if entry.name not in ("..", "__pycache__"):
            (tmp_path / entry.name).symlink_to(entry)
    code = """
import importlib.util, torch
from spectral_dropout import SpectralDropout, insert_after, mc_predict
assert not any(map(importlib.util.find_spec, ["numpy", "hydra", "wandb", "triton"]))
model, x = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.Linear(6, 3)), torch.randn(2, 4)
insert_after(model, "0", SpectralDropout())
model(x).sum().backward()
assert mc_predict(model, x).variance.sum() > 0
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-S", "-c", code], env=environment, check=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((3, 6), None), ((3, 6, 5), 1), ((3, 5, 6), -1), ((2, 6, 3, 3), None), ((2, 3, 6, 3), 2),
     ((2, 6, 2, 3, 2), None), ((0, 6, 3, 3), None), ((2, 0), None)],
)  # fmt: skip
def test_shapes_and_dtypes(shape, dim, dtype):
    x = torch.randn(shape, dtype=dtype, requires_grad=True)
    y = SpectralDropout(dim=dim)(x)
    y.sum().backward()
    assert (y.shape, y.dtype, x.grad.shape, x.grad.dtype) == (x.shape, dtype, x.shape, dtype)
    torch.testing.assert_close(SpectralDropout(0, eta=1, dim=dim)(x), x, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0), (1, 0, 2, 3)])
def test_the_memory_layout_stays_and_changes_no_value(order):
    x = torch.randn(2, 6, 3, 4)
    permuted = torch.empty_permuted(x.shape, order).copy_(x)
    layer = SpectralDropout().eval()
    assert layer(permuted).stride() == permuted.stride()
    torch.testing.assert_close(layer(permuted), layer(x))


@pytest.mark.parametrize("batch_size", [2, 10_000])
def test_the_output_may_be_changed_in_place(batch_size):
    x = torch.randn(batch_size, 6, 3, 3, requires_grad=True)
    before = x.detach().clone()
    SpectralDropout()(x).relu_().sum().backward()
    assert x.grad.abs().sum() > 0 and torch.equal(x, before)


def test_autocast_does_not_touch_the_threshold():
    layer, x = SpectralDropout().eval(), torch.randn(4, 20, 3, 3)
    with torch.autocast("cpu", torch.bfloat16):
        actual = layer(x)
    assert torch.equal(actual, layer(x))


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_other_samples_and_later_tokens_change_nothing(threshold):
    layer, x = SpectralDropout(dim=-1, **threshold).eval(), torch.randn(4, 5, 16)
    other = x.clone()
    other[1:] *= 100
    other[0, 3:] = torch.nan
    torch.testing.assert_close(layer(other)[0, :3], layer(x)[0, :3])


@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize("training", [True, False])
def test_nan_propagates(threshold, training):
    x = torch.randn(2, 6, 2, 2)
    x[0, 0, 0, 0] = torch.nan
    y = SpectralDropout(**threshold).train(training)(x)
    assert y[0, :, 0, 0].isnan().all() and y[1].isfinite().all()


def test_more_than_2_to_the_24_elements():
    x = torch.randn(1, 4, 2**22 + 1, requires_grad=True)
    layer = SpectralDropout(dim=1)
    layer(x).sum().backward()
    assert x.grad.isfinite().all() and layer.retained(x) == pytest.approx(0.3, abs=1e-4)


def test_many_channels_and_the_limit():
    x = torch.randn(2, 16384)
    torch.testing.assert_close(SpectralDropout(0, eta=1)(x), x, atol=1e-4, rtol=0)
    for transform, channels in (("hyper1d", 4097), ("hyper2d", 4099)):
        with pytest.raises(ValueError, match=r"limit of 4096.*hyper2d"):
            SpectralDropout(transform=transform)(torch.randn(1, channels))


def test_the_cache_is_bounded():
    for channels in range(1, 80):
        SpectralDropout(transform="hyper1d")(torch.randn(1, channels))
    assert len(_recent) <= 32


def test_training_after_inference_mode():
    _recent.clear()
    layer, x = SpectralDropout(), torch.randn(2, 14, requires_grad=True)
    with torch.inference_mode():
        layer(torch.randn(2, 14))
    layer(x).square().sum().backward()
    assert x.grad.abs().sum() > 0


@pytest.mark.parametrize(
    "transform",
    [torch.func.functionalize, torch.func.jacrev, torch.func.jacfwd, torch.func.hessian, make_fx,
     lambda function: lambda x: torch.vmap(function)(x[None])],
)  # fmt: skip
def test_function_transforms_as_the_first_use_leave_the_cache_valid(transform):
    layer, x = SpectralDropout().eval(), torch.randn(2, 6)
    expected = layer(x)
    _recent.clear()
    for _ in range(2):
        transform(lambda x: layer(x).square().sum())(x)
    assert layer(x).tolist() == expected.tolist()


def test_hessian_is_twice_the_projection():
    layer, x = SpectralDropout(eta=0.5).eval(), torch.randn(1, 6)
    hessian = torch.func.hessian(lambda x: layer(x).square().sum())(x).reshape(6, 6)
    torch.testing.assert_close(torch.linalg.eigvalsh(hessian), torch.tensor([0.0, 0, 0, 2, 2, 2]))


@pytest.mark.parametrize(
    "changes",
    [{"tau": 0.9}, {"eta": 0.6}, {"transform": "hyper1d"}, {"transform": torch.eye(6)}, {"dim": 2},
     {"p": 0.7}, {"rescale": False}, {"gradient": "straight_through"}, {"prune_in_eval": False}],
    ids=lambda changes: next(iter(changes)),
)  # fmt: skip
def test_assignment_equals_construction(changes):
    layer, expected, x = SpectralDropout(), SpectralDropout(**changes), torch.randn(2, 6, 4, 3)
    layer(x)
    setattr(layer, *next(iter(changes.items())))
    assert repr(layer) == repr(expected) != repr(SpectralDropout())
    for training in (True, False):
        outputs = []
        for module in (layer, expected):
            torch.manual_seed(1)
            outputs.append(module.train(training)(x))
        assert torch.equal(*outputs)


def test_assignment_reaches_compiled_code():
    torch.compiler.reset()
    layer, x = SpectralDropout().eval(), torch.randn(2, 6)
    compiled = torch.compile(layer, backend="eager", fullgraph=True)
    assert compiled(x).any()
    layer.tau = 50
    assert not compiled(x).any()


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [(SpectralDropout(), "p", 2), (SpectralDropout(), "tau", -1), (ClassicDropout(), "p", 2),
     (SpectralDropout(tau=1), "eta", 0), (SpectralDropout(), "transform", "fft"),
     (DropConnect(nn.Linear(2, 2)), "p", -1)],
)  # fmt: skip
def test_a_bad_assignment_raises_and_changes_nothing(layer, name, value):
    before = repr(layer)
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        setattr(layer, name, value)
    assert repr(layer) == before


@pytest.mark.parametrize(
    "layer",
    [SpectralDropout(prune_in_eval=False).eval(), SpectralDropout(0, eta=1),
     SpectralDropout(tau=9, prune_in_eval=False).eval(), SpectralDropout(eta=1).eval()],
)  # fmt: skip
def test_with_nothing_to_prune_or_drop_the_input_is_returned(layer):
    x = torch.randn(2, 6, 3, 3)
    assert layer(x) is x


def test_a_basis_matrix_keeps_its_precision_and_stays_out_of_the_state_dict():
    matrix = torch.linalg.qr(torch.randn(6, 6)).Q
    layer, x = SpectralDropout(transform=nn.Parameter(matrix)).eval(), torch.randn(4, 6)
    expected = layer(x)
    assert torch.equal(pickle.loads(pickle.dumps(layer)).bfloat16()(x), expected)
    assert not layer.state_dict() and not expected.requires_grad


def test_copies_and_the_state_dict():
    layer, x = SpectralDropout(0.1, tau=0.4, transform="hyper1d").eval(), torch.randn(2, 9)
    for duplicate in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(duplicate(x), layer(x)) and repr(duplicate) == repr(layer)
    assert not layer.state_dict()


@pytest.mark.parametrize("reentrant", [True, False])
def test_activation_checkpointing(reentrant):
    layer, gradients = SpectralDropout(0.5), []
    for run in (layer, lambda x: checkpoint(layer, x, use_reentrant=reentrant)):
        torch.manual_seed(1)
        x = torch.randn(4, 20, requires_grad=True)
        run(x).square().sum().backward()
        gradients.append(x.grad)
    assert torch.equal(*gradients)


@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize("batch_size", [50, 1000])
def test_one_byte_per_element_is_saved(threshold, batch_size):
    x, saved = torch.randn(batch_size, 20, 4, 4, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        SpectralDropout(**threshold)(x)
    sizes = [tensor.untyped_storage().nbytes() for tensor in saved]
    assert sum(size for size in sizes if size > 4 * 20 * 20) == x.numel()  # the basis aside


@pytest.mark.parametrize(
    ("options", "backend"),
    [({"eta": 0.3}, "inductor"), ({"tau": 0.3, "transform": "spatial2d"}, "aot_eager"),
     ({"gradient": "straight_through", "transform": "hyper1d"}, "aot_eager")],
)  # fmt: skip
def test_compile(options, backend):
    torch.compiler.reset()
    layer, x = SpectralDropout(**options), torch.randn(4, 20, 3, 3, requires_grad=True)
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    torch.manual_seed(1)
    first, second = compiled(x), compiled(x)
    torch.manual_seed(1)
    assert torch.equal(compiled(x), first) and not torch.equal(first, second)
    first.sum().backward()
    assert x.grad.abs().sum() > 0


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autocast_does_not_touch_the_gradient(is_compiled):
    torch.compiler.reset()
    layer, x = SpectralDropout(0), torch.randn(4, 20, 3, 3, requires_grad=True)

    def run(x):
        return layer(x).relu_()

    expected = torch.autograd.grad(run(x), x, x)
    with torch.autocast("cpu", torch.bfloat16):
        output = (torch.compile(run, backend="aot_eager", fullgraph=True) if is_compiled else run)(
            x
        )
    torch.testing.assert_close(torch.autograd.grad(output, x, x), expected)


@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize("dynamic", [None, True])
def test_compiled_eval_follows_new_shapes(threshold, dynamic):
    torch.compiler.reset()
    layer = SpectralDropout(**threshold).eval()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager", dynamic=dynamic)
    for shape in ((4, 20, 3, 3), (5, 20, 4, 4), (6, 12, 5, 4)):
        x = torch.randn(shape)
        torch.testing.assert_close(compiled(x), layer(x))


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_export_with_any_batch_size(threshold):
    model = nn.Sequential(nn.Conv2d(3, 20, 1), SpectralDropout(**threshold)).eval()
    dynamic = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(model, (torch.randn(4, 3, 3, 3),), dynamic_shapes=dynamic)
    x = torch.randn(7, 3, 3, 3)
    torch.testing.assert_close(program.module()(x), model(x))


def test_a_traced_model_follows_its_mode():
    model, x = nn.Sequential(nn.Linear(6, 60), SpectralDropout()), torch.randn(3, 6)
    traced = torch.fx.symbolic_trace(model)
    assert not torch.equal(traced(x), traced(x))
    assert torch.equal(traced.eval()(x), model.eval()(x))


def test_ddp_averages_the_gradients_of_two_processes(tmp_path):
    code = f"""
import copy, sys, torch, torch.distributed as dist
from spectral_dropout import SpectralDropout
rank = int(sys.argv[1])
dist.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(6, 12), SpectralDropout(), torch.nn.Linear(12, 1))
local, parallel = copy.deepcopy(model), torch.nn.parallel.DistributedDataParallel(model)
for network, seed, weight in ((parallel, rank, 1), (local, 0, 0.5), (local, 1, 0.5)):
    torch.manual_seed(seed)
    (weight * network(torch.randn(5, 6)).sum()).backward()
torch.testing.assert_close(model[0].weight.grad, local[0].weight.grad)
dist.destroy_process_group()
"""
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([sys.executable, "-c", code, rank], env=env) for rank in "01"]
    assert [rank.wait(timeout=200) for rank in ranks] == [0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"p": 1.5}, "p must"), ({"p": "0.2"}, "p must"), ({"p": float("nan")}, "p must"),
     ({"tau": -1}, "tau must"), ({"eta": 0}, "eta"), ({"eta": 30}, "eta must"),
     ({"tau": 1, "eta": 0.3}, "not both"), ({"transform": "fft"}, "hyper1d"),
     ({"gradient": "ste"}, "straight_through"), ({"dim": 0}, "dim"), ({"rescale": 2}, "rescale"),
     ({"prune_in_eval": "no"}, "prune_in_eval"), ({"transform": torch.ones(2, 3)}, r"square.*2, 3"),
     ({"transform": 2 * torch.eye(2)}, "orthonormal.*by 3"), ({"transform": [[1.0]]}, "got list")],
)  # fmt: skip
def test_a_bad_argument_is_named_at_once(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SpectralDropout(**options)


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [({}, torch.ones(4), "batch axis"), ({}, torch.ones(2, 3, 4), "dim=1.*dim=-1"),
     ({"dim": -2}, torch.ones(2, 3), "dim=-2"), ({}, torch.ones(2, 3).long(), "int64"),
     ({"transform": "spatial2d"}, torch.ones(2, 3), r"\(N, C, H, W\)"),
     ({"transform": torch.eye(4)}, torch.ones(2, 3), r"\(4, 4\).*3 channels"),
     ({"transform": lambda count: torch.ones(count, count)}, torch.ones(2, 3), "orthonormal")],
)  # fmt: skip
def test_a_bad_input_is_named_on_the_first_call(options, x, message):
    with pytest.raises((ValueError, TypeError), match=message):
        SpectralDropout(**options)(x)

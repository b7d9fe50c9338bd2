"""Compiling a network region by region, with its regularizers left outside.

One compilation serves every region of the same structure and input shape, in every run of the
process. No regularizer or hyperparameter recompiles it, and the masks are those of eager mode.
"""

import functools
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor, nn

from spectral_dropout.stochastic import is_stochastic

from .convolutions import is_conv_pool_relu, run_conv_pool_relu, run_padded_conv
from .fourier import run_fourier_conv, supports_fourier_conv

Layer = Callable[[Tensor], Tensor]
Forward = Callable[[Tensor, bool], Tensor]  # from the input, and whether to use bfloat16

MAX_COMPILATIONS = 256  # of all regions, shapes and modes in a process


def run_layers(layers: Sequence[Layer], x: Tensor, bfloat16: bool) -> Tensor:
    """Autocast starts inside, so that the backward pass runs outside it when compiled too."""
    with torch.autocast(x.device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False):
        for layer in layers:
            x = layer(x)
    return x


@functools.cache
def compile_run_layers() -> Callable[[Sequence[Layer], Tensor, bool], Tensor]:
    config = torch._dynamo.config
    config.recompile_limit = max(config.recompile_limit, MAX_COMPILATIONS)
    return torch.compile(run_layers, dynamic=False)


def compile_network(model: nn.Module, regularizer_types: tuple[type, ...]) -> Forward:
    def find_regularizers(module: nn.Module) -> list[nn.Module]:
        return [m for m in module.modules() if is_stochastic(m) or isinstance(m, regularizer_types)]

    if not _is_plain_sequential(model):  # one region, whose graph breaks at each regularizer
        for regularizer in find_regularizers(model):
            regularizer.forward = torch.compiler.disable(regularizer.forward)
        return functools.partial(compile_run_layers(), [model])
    stages = [
        functools.partial(run_layers, region)
        if find_regularizers(region[0])
        else functools.partial(compile_run_layers(), _rewrite_convolutions(region))
        for region in _split_regions(model, find_regularizers)
    ]

    def forward(x: Tensor, bfloat16: bool) -> Tensor:
        for stage in stages:
            x = stage(x, bfloat16)
        return x

    return forward


def list_eager_layers(model: nn.Module, device: torch.device) -> list[Layer]:
    """The network as a chain of layers. On a CPU, its large convolutions use Fourier transforms."""
    if device.type != "cpu":
        return [model]
    return [
        functools.partial(run_fourier_conv, layer) if supports_fourier_conv(layer) else layer
        for layer in _iterate_layers(model)
    ]


def _is_plain_sequential(module: nn.Module) -> bool:
    has_hooks = module._forward_hooks or module._forward_pre_hooks
    return type(module).forward is nn.Sequential.forward and not has_hooks


def _split_regions(
    model: nn.Module, find_regularizers: Callable[[nn.Module], list[nn.Module]]
) -> Iterator[list[nn.Module]]:
    """The layers between sites. A regularizer or a composite module is a region of its own."""
    region: list[nn.Module] = []
    for layer in _iterate_layers(model):
        is_site = type(layer) is nn.Identity
        if not (is_site or layer._modules or find_regularizers(layer)):
            region.append(layer)
            continue
        yield from filter(None, [region, [] if is_site else [layer]])
        region = []
    yield from filter(None, [region])


def _iterate_layers(module: nn.Module) -> Iterator[nn.Module]:
    if isinstance(module, nn.Sequential) and _is_plain_sequential(module):
        for child in module:
            yield from _iterate_layers(child)
    else:
        yield module


def _rewrite_convolutions(region: list[nn.Module]) -> Sequence[Layer]:
    conv = region[0]
    if type(conv) is not nn.Conv2d:
        return region
    if is_conv_pool_relu(region):
        return [functools.partial(run_conv_pool_relu, conv)]
    if conv.in_channels <= 3 and conv.groups == 1:
        return [functools.partial(run_padded_conv, conv), *region[1:]]
    return region

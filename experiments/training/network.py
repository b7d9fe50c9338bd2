"""A model with its regularizers at their sites."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from spectral_dropout import insert_after
from spectral_dropout.classic import WEIGHT_LAYERS

from ..config.schema import ModelConfig, RegularizerConfig, RegularizerMeta, RunConfig
from ..config.serialization import parse_component
from ..config.targets import accepts_argument, import_target, instantiate, is_built_in
from ..config.trees import omit_keys
from ..data.images import IMAGE_SIZE
from ..errors import InputError


def build_network(config: RunConfig, channels: int, class_count: int) -> nn.Module:
    """The weights are drawn first, so that one seed gives every regularizer the same ones."""
    torch.manual_seed(config.seed)
    model = _instantiate_model(config.model, channels, class_count)
    modules = dict(model.named_modules())
    for regularizer, site in _list_placements(config):
        _check_site(site, modules)
        if _wraps_layer(regularizer):
            name = _find_next_weight_layer(modules, site)
            model.set_submodule(name, instantiate(regularizer, layer=model.get_submodule(name)))
        elif isinstance(modules[site], nn.Identity):
            layer, previous = instantiate(regularizer), model.get_submodule(site)
            is_empty = previous is modules[site]
            model.set_submodule(site, layer if is_empty else nn.Sequential(previous, layer))
        else:
            insert_after(model, site, instantiate(regularizer))
    return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload,no-any-return]


def has_batch_norm(model: nn.Module) -> bool:
    return any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in model.modules())


def list_progress_buffers(model: nn.Module) -> list[Tensor]:
    """The buffers through which modules receive the fraction of the steps that are done."""
    buffers = model.named_buffers()
    return [buffer for name, buffer in buffers if name.rpartition(".")[2] == "training_progress"]


def get_regularizer_types(config: RunConfig) -> tuple[type, ...]:
    """The classes that sample in a stochastic pass, built-in or not."""
    targets = (import_target(regularizer.target) for regularizer, _ in _list_placements(config))
    return tuple(target for target in targets if isinstance(target, type))


@torch.no_grad()
def check_forward_pass(config: RunConfig, model: nn.Module, channels: int) -> None:
    """Run the network once. The error names the failing component's arguments and input."""
    active_shapes: list[torch.Size] = []
    regularizer_types = get_regularizer_types(config)
    for module in model.modules():
        if isinstance(module, regularizer_types):
            module.register_forward_pre_hook(
                lambda _, inputs: active_shapes.append(inputs[0].shape)
            )
            module.register_forward_hook(lambda *_: active_shapes.clear())
    try:
        logits = model(torch.zeros(2, channels, IMAGE_SIZE, IMAGE_SIZE))
    except Exception as error:
        component = config.regularizer if active_shapes else config.model
        arguments = ", ".join(f"{key}={value}" for key, value in component.arguments.items())
        shape = active_shapes[-1][1:] if active_shapes else (channels, IMAGE_SIZE, IMAGE_SIZE)
        size = "x".join(map(str, shape))
        raise InputError(
            f"{component.name}({arguments}) fails on a {size} input: {error}"
        ) from error
    if not isinstance(logits, Tensor):
        raise InputError(f"{config.model.name} must return logits, got {type(logits).__name__}")


def check_regularizer_arguments(config: RunConfig) -> None:
    """Construct a built-in regularizer alone, which is much faster than building its network."""
    for regularizer, _ in _list_placements(config):
        if is_built_in(regularizer) and not _wraps_layer(regularizer):
            instantiate(regularizer)


def _wraps_layer(regularizer: RegularizerConfig) -> bool:
    return accepts_argument(regularizer, "layer")


def _instantiate_model(config: ModelConfig, channels: int, class_count: int) -> nn.Module:
    package = str(config.target).partition(".")[0]
    arguments = {
        "timm": {"in_chans": channels, "num_classes": class_count},
        "torchvision": {"num_classes": class_count},
    }.get(package, {"channels": channels, "classes": class_count})
    model: nn.Module = instantiate(config, **arguments)
    if package == "torchvision" and channels == 1:
        model.register_forward_pre_hook(_expand_to_rgb)
    return model


def _expand_to_rgb(model: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].expand(-1, 3, -1, -1)


def _check_site(site: str, modules: dict[str, nn.Module]) -> None:
    if site and site in modules:
        return
    named = [name for name, module in modules.items() if isinstance(module, nn.Identity)]
    suggestions = named or [name for name in modules if name and "." not in name]
    raise InputError(
        f"unknown site {site!r}; choose from: {', '.join(suggestions)}, or any other submodule"
    )


def _list_placements(config: RunConfig) -> list[tuple[RegularizerConfig, str]]:
    arguments = config.regularizer.arguments
    regularizer = replace(config.regularizer, arguments=omit_keys(arguments, "beside"))
    placements = [(regularizer, site) for site in config.sites]
    if config.sites and (tree := arguments.get("beside")):
        beside = parse_component({"name": "beside"} | omit_keys(tree, "at"), RegularizerMeta)
        placements += [(beside, site) for site in tree["at"]]
    return placements


def _find_next_weight_layer(modules: dict[str, nn.Module], site: str) -> str:
    names = list(modules)
    for name in names[names.index(site) + 1 :]:
        if isinstance(modules[name], WEIGHT_LAYERS) and not name.startswith(f"{site}."):
            return name
    raise InputError(f"no linear or convolutional layer follows the site {site!r}")

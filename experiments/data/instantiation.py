"""From a data set's config to its source, its regime and its preprocessing recipe."""

import inspect
from dataclasses import replace

from ..config.schema import DatasetConfig
from ..config.targets import import_target, instantiate
from ..config.trees import omit_keys
from ..errors import check_choice
from .images import Source
from .preprocessing import RECIPES
from .regimes import REGIME_ARGUMENTS, Regime


def get_recipe(dataset: DatasetConfig) -> str:
    recipe = dataset.arguments.get("recipe", "mean")
    check_choice("dataset.recipe", recipe, RECIPES)
    return str(recipe)


def create_regime(dataset: DatasetConfig) -> Regime:
    arguments = {name: dataset.arguments.get(name) for name in REGIME_ARGUMENTS}
    return Regime(**{name: value for name, value in arguments.items() if value is not None})


def create_source(dataset: DatasetConfig) -> Source:
    arguments = omit_keys(dataset.arguments, "recipe", "fingerprint", *REGIME_ARGUMENTS)
    parameters = inspect.signature(import_target(dataset.target)).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            check_choice(
                f"{dataset.name} argument", name, [*parameters, "recipe", *REGIME_ARGUMENTS]
            )
    source: Source = instantiate(replace(dataset, arguments=arguments))
    return source

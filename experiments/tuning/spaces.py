"""Proposing trials. Trial i is a function of the search space and i alone."""

import functools
import itertools
import math

from ..config.schema import RunConfig, SearchRange, SearchSpace, Tree, TrialGrid
from ..config.trees import ensure_list, flatten_tree
from ..errors import InputError

POSITIONS = ["default", "early", "middle", "late"]
# The dimensions that a space has unless it declares them itself, or sets them to null.
DEFAULT_SPACE: SearchSpace = {"lr": SearchRange(0.1667, 4, log=True), "position": POSITIONS}
# The Sobol' sequence starts in a corner, and its first dimensions coincide over 8 points. From
# these offsets on, the first 8, 12 and 16 points have a low discrepancy and low correlations.
FIRST_DIMENSION, FIRST_POINT = 21, 704


def propose_trials(config: RunConfig, count: int) -> list[Tree]:
    """The settings of the first `count` trials for `config`. A grid may have fewer."""
    meta = config.regularizer.meta
    if meta.trials:
        return expand_grid(config, meta.trials)[:count]
    space = meta.search | {
        key: each for key, each in DEFAULT_SPACE.items() if key not in meta.search
    }
    dimensions = {key: dimension for key, dimension in space.items() if dimension is not None}
    for key, dimension in dimensions.items():
        _check_dimension(config, key, dimension)
    trials = []
    for point in _sample_unit_cube(len(dimensions), count):
        values = map(_compute_value, dimensions.values(), point)
        trial = _create_settings(config, dict(zip(dimensions, values, strict=True)))
        trials.append({key: _round_sample(key, value, space) for key, value in trial.items()})
    return trials


def expand_grid(config: RunConfig, grid: TrialGrid) -> list[Tree]:
    if not grid.rates or not grid.values:
        raise InputError(f"meta.trials of {config.regularizer.name!r} needs rates and values")
    return [
        _create_settings(config, {"lr": factor} | flatten_tree(values))
        for factor, values in itertools.product(grid.rates, grid.values)
    ]


def _create_settings(config: RunConfig, values: Tree) -> Tree:
    """From the names of a search space to dotted keys. Fixed arguments are omitted."""
    settings: Tree = {}
    for key, value in values.items():
        if key == "lr":
            settings[key] = config.lr * value
        elif key != "position":
            if key not in config.regularizer.meta.fixed:
                settings[f"regularizer.{key}"] = value
        elif config.sites:
            settings["position.at"] = _resolve_sites(value, config)
    return settings


def _resolve_sites(position: str | list[str], config: RunConfig) -> list[str]:
    """`position` is an entry of the model's `meta.sites`, a site, or a list of sites."""
    meta = config.model.meta
    if isinstance(position, str) and position != "default" and position in meta.sites:
        return ensure_list(meta.sites[position])
    return list(config.sites) if position in POSITIONS else ensure_list(position)


@functools.cache
def _sample_unit_cube(dimension_count: int, count: int) -> list[list[float]]:
    from scipy.stats import qmc  # the import takes half a second

    sampler = qmc.Sobol(FIRST_DIMENSION + dimension_count, scramble=False)
    points = sampler.fast_forward(FIRST_POINT).random(count)
    return [point[FIRST_DIMENSION:] for point in points.tolist()]


def _compute_value(dimension: list[object] | SearchRange, fraction: float) -> object:
    if isinstance(dimension, list):
        return dimension[int(fraction * len(dimension))]
    low, high = dimension.low, dimension.high + (1 if dimension.integer else 0)
    value = low * (high / low) ** fraction if dimension.log else low + (high - low) * fraction
    return math.floor(value) if dimension.integer else value


def _round_sample(key: str, value: object, space: SearchSpace) -> object:
    """Round a sample of a range to two digits, so that run keys are the same on every machine."""
    dimension = space.get(key.removeprefix("regularizer."))
    if not isinstance(dimension, SearchRange) or not isinstance(value, float):
        return value
    if key == "lr" or dimension.log:
        return float(f"{value:.2g}")
    digits = 1 - math.floor(math.log10(dimension.high - dimension.low))
    return min(max(round(value, digits), dimension.low), dimension.high)


def _check_dimension(config: RunConfig, key: str, dimension: list[object] | SearchRange) -> None:
    name = f"meta.search.{key} of {config.regularizer.name!r}"
    known_keys = [*DEFAULT_SPACE, *flatten_tree(config.regularizer.arguments)]
    if key not in known_keys:
        raise InputError(f"{name} is no argument of it; choose from: {', '.join(known_keys)}")
    if isinstance(dimension, list):
        if not dimension or (key == "lr" and not all(type(x) in (int, float) for x in dimension)):
            raise InputError(f"{name} must list one or more valid choices, got {dimension}")
    elif key == "position":
        raise InputError(f"{name} must be a list of positions, got a range")
    elif not (0 if dimension.log else -math.inf) < dimension.low < dimension.high < math.inf:
        bounds = "0 < low < high" if dimension.log else "low < high"
        raise InputError(f"{name} needs {bounds}, got low={dimension.low}, high={dimension.high}")

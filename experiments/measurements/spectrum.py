"""What each threshold would retain: Figure 8."""

import contextlib
import itertools

from torch import nn

from spectral_dropout import spectrum

from ..config.schema import RunConfig
from ..data.cache import Examples
from ..storage.records import BY_SITE_IMAGE_COUNT, SpectrumValues
from ..training.batches import convert_to_input

TRANSFORMS = ("hyper1d", "hyper2d", "spatial2d")


def measure_spectrum(
    model: nn.Module, split: Examples, image_count: int, config: RunConfig
) -> SpectrumValues:
    """Of the regularizer's input on the first `image_count` images, and of each site's."""
    images = convert_to_input(split.images[:image_count])
    thresholds, share, power = (tuple(c.tolist()) for c in spectrum(model, config.sites[0], images))
    modules = dict(model.named_modules())
    sites = [site for site in config.model.meta.scan or config.sites if site in modules]
    by_site: dict[str, dict[str, tuple[float, ...]]] = {}
    for site, transform in itertools.product(sites, TRANSFORMS):
        with contextlib.suppress(ValueError):  # the activations are all zero, or have no maps
            curves = spectrum(model, site, images[:BY_SITE_IMAGE_COUNT], transform=transform)  # type: ignore[arg-type]
            by_site.setdefault(site, {})[transform] = tuple(
                round(fraction, 4) for fraction in curves.power.tolist()
            )
    return SpectrumValues(thresholds, share, power, by_site)

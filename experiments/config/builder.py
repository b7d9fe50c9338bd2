"""The precedence of a run's settings."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from .resolution import DataIdentifier, resolve_config
from .schema import RunConfig, Tree
from .serialization import THRESHOLDS
from .trees import flatten_tree, set_leaf


@dataclass(frozen=True)
class ConfigBuilder:
    """Builds the runs of a study. Keys of overrides, tuned values and row settings are dotted."""

    defaults: Tree  # the composed config, apart from its data set, model and regularizer
    load_option: Callable[[str, str], Tree]  # from a group and an option's name; do not mutate
    list_options: Callable[[str], list[str]]  # the option names of a group
    overrides: Tree = field(default_factory=dict)  # the user's. Each applies where its key exists
    added_keys: Collection[str] = ()  # the overrides with a "+", which apply everywhere
    identify_data: DataIdentifier | None = None

    def build_config(
        self,
        dataset: str,
        model: str,
        regularizer: str,
        tuned: Tree | None = None,
        row: Tree | None = None,
    ) -> RunConfig:
        """Precedence, lowest first: the groups' defaults, `tuned`, the overrides, `row`."""
        options = {"dataset": dataset, "model": model, "regularizer": regularizer}
        tree = self.defaults | {
            group: self.load_option(group, name) for group, name in options.items()
        }
        known_keys = {*flatten_tree(tree), *self.added_keys}
        overrides = {key: value for key, value in self.overrides.items() if key in known_keys}
        for settings in (tuned or {}, overrides, row or {}):
            tree = _apply_settings(tree, settings)
        return resolve_config(tree, self.identify_data)


def _apply_settings(tree: Tree, settings: Tree) -> Tree:
    """Setting one of the thresholds `tau` and `eta` clears the other."""
    if any(settings.get(key) is not None for key in THRESHOLDS):
        cleared = [key for key in THRESHOLDS if key.partition(".")[2] in tree["regularizer"]]
        settings = dict.fromkeys(cleared) | settings
    for key, value in settings.items():
        tree = set_leaf(tree, key, value)
    return tree

"""Composing configs with Hydra's compose API, which works inside another Hydra application too."""

import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ..config.options import resolve_results_dir
from ..config.schema import Tree
from ..config.serialization import COMPONENTS, IMPLICIT_DATA_ARGUMENTS
from ..config.trees import flatten_tree, omit_keys
from ..errors import InputError, check_choice
from .arguments import format_search_path, quote_path

CONFIG_MODULE = "sd_repro.configs"
BUILT_IN_CONFIGS = Path(str(resources.files(CONFIG_MODULE)))
OPEN_GROUPS = (*COMPONENTS, "position")
COMPOSITION_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError)


def format_settings_help(config_name: str) -> str:
    """The commented entries of the command's config files, under their `##` headings."""
    lines = []
    for name in ("common", config_name):
        text = _read_config(name)
        for line in text[text.find("\n##") :].partition("\nhydra:")[0].splitlines():
            entry, _, comment = line.partition(" # ")
            entry = re.sub(r"\$\{oc.env:(\w+).*", r"$$\1", entry)
            is_heading = line.startswith("## ")
            lines.append(f"{line[3:]}:" if is_heading else f"  {entry:28} {comment}".rstrip())
    return "\n".join(lines).strip()


@functools.cache
def load_defaults(config_name: str) -> Tree:
    """The entries of the command's own config files, under dotted keys."""
    trees = [
        convert_config(OmegaConf.create(_read_config(name))) for name in ("common", config_name)
    ]
    return flatten_tree(omit_keys(trees[0] | trees[1], "defaults"))


def _read_config(name: str) -> Any:
    return (BUILT_IN_CONFIGS / f"{name}.yaml").read_text()


def _register_with_hydra() -> None:
    OmegaConf.register_new_resolver("sd_help", format_settings_help, replace=True)
    OmegaConf.register_new_resolver(
        "sd_results_dir", lambda value: str(resolve_results_dir(value)), replace=True
    )
    groups = OmegaConf.create({group: {} for group in OPEN_GROUPS})
    for group in OPEN_GROUPS:  # Hydra then accepts any key in them
        OmegaConf.set_struct(groups[group], False)
    ConfigStore.instance().store("open_groups", groups)


_register_with_hydra()


class Composer:
    def __init__(self, config_dirs: Sequence[str | Path] = ()) -> None:
        """The user's `config_dirs` add options to the groups."""
        self.config_dirs = tuple(Path(path).expanduser().resolve() for path in config_dirs)
        for directory in self.config_dirs:
            if not directory.is_dir():
                raise InputError(f"the config directory {directory} does not exist")
        self._options: dict[tuple[str, str], Tree] = {}

    def compose(self, config_name: str | None, overrides: Sequence[str] = ()) -> DictConfig:
        """The config with its `hydra` node."""
        try:
            return self._compose(config_name, overrides)
        except COMPOSITION_ERRORS as error:
            raise self.explain_error(error, config_name, overrides) from error

    def list_options(self, group: str) -> list[str]:
        groups = [directory / group for directory in (BUILT_IN_CONFIGS, *self.config_dirs)]
        paths = (path.relative_to(each) for each in groups for path in each.rglob("*.yaml"))
        return sorted({path.with_suffix("").as_posix() for path in paths})

    def load_option(self, group: str, name: str) -> Tree:
        """One config of a group, such as regularizer/dropout, with its interpolations intact."""
        if (group, name) not in self._options:
            check_choice(group, name, self.list_options(group))
            defaults = {"name": name} | (IMPLICIT_DATA_ARGUMENTS if group == "dataset" else {})
            self._options[group, name] = defaults | self._read_option(group, name)
        return self._options[group, name]

    def explain_error(
        self, error: Exception, config_name: str | None, overrides: Sequence[str]
    ) -> InputError:
        """Hydra's error as one message, with the valid keys or options where it lacks them."""
        message = str(error).partition("\n\nConfig search path")[0]
        if match := re.search(r"Could not find 'hydra/(launcher|sweeper)/(\w+)'", message):
            extra = "launchers" if match[1] == "launcher" else "optuna"
            return InputError(
                f"the {match[1]} {match[2]} is not installed: pip install '.[{extra}]'"
            )
        try:
            if match := re.search(r"Could not find '(\w+)/(.*)'", message):
                check_choice(match[1], match[2], self.list_options(match[1]))
            if match := re.search(r"Could not override '(?!hydra)(.*)'\.\nTo append", message):
                self._check_key(match[1], config_name, overrides)
        except InputError as specific_error:
            return specific_error
        if override := getattr(error, "override", None):
            reason = message.splitlines()[-2:][0]  # the last line is a link
            return InputError(f"cannot parse {override!r} as key=value: {reason}")
        return InputError(message)

    def _read_option(self, group: str, name: str) -> Tree:
        """Composing takes 50 ms, and a built-in file without `defaults` needs none."""
        if (BUILT_IN_CONFIGS / group / f"{name}.yaml").is_file():
            tree = convert_config(OmegaConf.create(_read_config(f"{group}/{name}")))
            if "defaults" not in tree:
                return tree
        option: Tree = convert_config(self.compose(None, [f"+{group}={name}"])).get(group, {})
        return option

    def _check_key(self, key: str, config_name: str | None, overrides: Sequence[str]) -> None:
        group, _, rest = key.partition(".")
        choices = [o.partition(",")[0] for o in overrides if o.partition("=")[0] == group and rest]
        tree = convert_config(self._compose(config_name, choices))
        if not rest or not isinstance(tree.get(group), dict):
            check_choice("setting", key, [*tree, "launcher"])
        keys = flatten_tree(omit_keys(tree[group], "name", "_target_", "meta"), f"{group}.")
        if not keys:
            raise InputError(f"{key}: {group}={tree[group].get('name')} has no settings")
        check_choice("setting", key, keys)

    def _compose(self, config_name: str | None, overrides: Sequence[str]) -> DictConfig:
        search_path = [format_search_path(self.config_dirs)] if self.config_dirs else []
        overrides = [*map(quote_path, overrides), *search_path]
        with _initialize_hydra():
            return hydra.compose(config_name, overrides, return_hydra_config=True)


def convert_config(config: DictConfig) -> Tree:
    """`config` as plain values, with its interpolations intact and without its `hydra` node."""
    masked = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    tree = OmegaConf.to_container(masked)
    assert isinstance(tree, dict)
    return {str(key): value for key, value in tree.items()}


@contextmanager
def _initialize_hydra() -> Iterator[None]:
    previous = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = previous

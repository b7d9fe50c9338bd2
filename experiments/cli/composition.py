"""From a config that Hydra composed to typed options."""

import sys
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from ..config.options import LauncherOptions, RuntimeOptions, StudyOptions, parse_runtime_options
from ..config.resolution import DataIdentifier, resolve_config
from ..config.schema import RunConfig, Tree
from ..config.serialization import COMPONENTS, RECIPE_COMPONENTS, SETTINGS
from ..config.trees import flatten_tree, omit_keys
from ..errors import InputError
from .composer import OPEN_GROUPS, Composer, convert_config, load_defaults
from .study_options import parse_study_options

BATCH_LAUNCHER = "hydra_plugins.sd_repro_launcher.BatchLauncher"
BACKENDS: dict[str, Any] = {
    "joblib": "joblib",
    "submitit_local": "local",
    "submitit_slurm": "slurm",
}


class Composition:
    """One job's config, with its `hydra` node."""

    def __init__(self, config: DictConfig, composer: Composer) -> None:
        self.config, self.composer = config, composer
        self.overrides: list[str] = OmegaConf.to_container(config.hydra.overrides.task)  # type: ignore[assignment]
        self.choices = {k: v for k, v in config.hydra.runtime.choices.items() if v is not None}
        self.is_study = "study" in config
        self.is_sweep = config.hydra.mode == RunMode.MULTIRUN
        self.import_paths = (*composer.config_dirs, Path.cwd())
        sys.path += [str(path) for path in self.import_paths if str(path) not in sys.path]
        self._check_keys()

    @cached_property
    def tree(self) -> Tree:
        """The settings keep their interpolations, which resolve once the defaults are filled in."""
        tree = convert_config(self.config)
        for key in omit_keys(tree, *SETTINGS):
            value = self.config[key]
            tree[key] = (
                OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
            )
        for group in filter(self.choices.get, (*COMPONENTS, *RECIPE_COMPONENTS)):
            tree[group] = {"name": self.choices[group]} | tree[group]  # a user's may omit its name
        return tree

    def parse_run_config(self, identify_data: DataIdentifier | None = None) -> RunConfig:
        is_default = self.tree["epochs"] == load_defaults("train")["epochs"]
        return resolve_config(self.tree | ({"epochs": None} if is_default else {}), identify_data)

    def parse_runtime_options(self, start_time: float, group: str | None = None) -> RuntimeOptions:
        return parse_runtime_options(self.tree, self.import_paths, start_time, group)

    def parse_study_options(self) -> StudyOptions:
        return parse_study_options(self.tree, self.overrides, self.choices, self.composer)

    def parse_launcher_options(self) -> LauncherOptions:
        """Under one of Hydra's own launchers, this process is already the job's."""
        launcher, backend = self.config.hydra.launcher, BACKENDS.get(self.choices["hydra/launcher"])
        if not backend or launcher._target_ != BATCH_LAUNCHER:
            return LauncherOptions()
        keys = [key for key in launcher if key not in ("_target_", "submitit_folder")]
        parameters: Any = OmegaConf.to_container(launcher, resolve=True)
        return LauncherOptions(backend, {key: parameters[key] for key in keys})

    def _check_keys(self) -> None:
        """Refuse a key that nothing reads, which an override with "+" or a file may have added."""
        if deletions := [override for override in self.overrides if override.startswith("~")]:
            raise InputError(f"{deletions[0]}: a setting cannot be deleted; set it to null")
        groups = (*OPEN_GROUPS, *RECIPE_COMPONENTS, "profile", "wandb", "study")
        known = load_defaults("reproduce" if self.is_study else "train")
        for key in flatten_tree(omit_keys(convert_config(self.config), *groups)):
            if key not in known and key != "augment":
                raise InputError(f"nothing reads the added key {key!r}")


def compose(
    config_name: str, overrides: Sequence[str], config_dirs: Sequence[str | Path] = ()
) -> Composition:
    composer = Composer(config_dirs)
    return Composition(composer.compose(config_name, overrides), composer)


def compose_run_config(*overrides: str) -> RunConfig:
    return compose("train", overrides).parse_run_config()


def compose_runtime_options(*overrides: str) -> RuntimeOptions:
    return compose("train", overrides).parse_runtime_options(time.time())


def compose_study_options(
    overrides: Sequence[str], config_dirs: Sequence[str | Path] = ()
) -> StudyOptions:
    return compose("reproduce", overrides, config_dirs).parse_study_options()

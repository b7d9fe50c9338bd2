"""What a command is asked to do, beyond the settings of its runs."""

import math
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import platformdirs

from ..errors import InputError, check_boolean, check_choice, check_number
from .builder import ConfigBuilder
from .schema import Profile, Tree
from .trees import convert_tree

SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

Auto = Literal["auto"]


@dataclass(frozen=True)
class WandbOptions:
    mode: Literal["disabled", "offline", "online"]
    project: str | int | None
    entity: str | int | None
    group: str | int | None


@dataclass(frozen=True)
class LauncherOptions:
    backend: Literal["none", "joblib", "local", "slurm"] = "none"
    parameters: Tree = field(default_factory=dict)  # the entries of `hydra.launcher`


@dataclass(frozen=True)
class RuntimeOptions:
    """Where and how jobs run. configs/common.yaml describes each option. Paths are absolute."""

    data_dir: Path
    cache_dir: Path
    results_dir: Path
    import_paths: tuple[Path, ...]  # where a user's `_target_` may be
    device: str
    precision: str
    compile: bool | Auto
    cuda_graphs: bool | Auto
    concurrent_runs: int | Auto
    threads: int | None
    workers: int | None
    jobs_per_gpu: int
    checkpoint_interval: float  # seconds
    keep_stale: bool
    quiet: bool
    dry_run: bool
    time_limit: float  # seconds from `start_time`
    start_time: float
    wandb: WandbOptions

    def is_past_deadline(self) -> bool:
        return time.time() >= self.start_time + self.time_limit


@dataclass(frozen=True)
class StudyOptions:
    """configs/reproduce.yaml describes most of these."""

    name: str
    builder: ConfigBuilder
    profile: Profile
    output_directory: Path
    default_choices: Path | None  # a tuned.yaml for what `output_directory` has not tuned
    unclipped_choices: Path | None  # what `default_choices` is with max_grad_norm=null
    # The user's overrides that change the experiments, under dotted keys. Outputs state them.
    overrides: Tree
    # The command-line arguments that select the same runs, and name nothing of this machine.
    portable_arguments: tuple[str, ...]
    dataset: str | None  # replaces the study's own; an option's name, like `model`
    model: str | None
    seeds: tuple[int, ...]
    models: tuple[str, ...] | None  # limits what is trained, like `datasets`; components' names
    datasets: tuple[str, ...] | None
    also: tuple[str, ...]
    regularizers: tuple[str, ...] | None
    trials: int | None
    train: bool


def resolve_path(path: object) -> Path:
    return Path(str(path)).expanduser().resolve()


def resolve_results_dir(value: object) -> Path:
    directory = resolve_path(value or "results/local")
    if directory.is_file():
        raise InputError(f"results_dir must be a directory, and {directory} is a file")
    return directory


def parse_time_limit(value: object) -> float:
    if value is None:
        return math.inf
    if not (match := re.fullmatch(r"(\d+\.?\d*)([smhd]?)", str(value))):
        raise InputError(f"time_limit must be seconds, or such as 90m, 12h or 2d, got {value!r}")
    return float(match[1]) * SECONDS_PER_UNIT[match[2]]


def parse_runtime_options(
    tree: Tree, import_paths: tuple[Path, ...], start_time: float, wandb_group: str | None = None
) -> RuntimeOptions:
    check_choice("precision", tree["precision"], ("auto", "float32", "bfloat16"))
    check_choice("stale", tree["stale"], ("retrain", "keep"))
    for name in ("quiet", "dry_run"):
        check_boolean(name, tree[name])
    check_number("jobs_per_gpu", tree["jobs_per_gpu"], 1, integer=True)
    check_number("checkpoint_interval", tree["checkpoint_interval"], 0)
    for name in ("compile", "cuda_graphs"):
        if tree[name] != "auto" and not isinstance(tree[name], bool):
            raise InputError(f"{name} must be auto, true or false, got {tree[name]!r}")
    for name, default in (("threads", None), ("workers", None), ("concurrent_runs", "auto")):
        if tree[name] != default:
            check_number(name, tree[name], 1, integer=True)
    data_dir = resolve_path(tree["data_dir"] or platformdirs.user_cache_path("spectral-dropout"))
    wandb = tree["wandb"] | {"group": tree["wandb"]["group"] or wandb_group}
    return RuntimeOptions(
        data_dir=data_dir,
        cache_dir=resolve_path(tree["cache_dir"] or data_dir / "prepared"),
        results_dir=resolve_results_dir(tree["results_dir"]),
        import_paths=import_paths,
        device=str(tree["device"]),
        precision=tree["precision"],
        compile=tree["compile"],
        cuda_graphs=tree["cuda_graphs"],
        concurrent_runs=tree["concurrent_runs"],
        threads=tree["threads"],
        workers=tree["workers"],
        jobs_per_gpu=tree["jobs_per_gpu"],
        checkpoint_interval=tree["checkpoint_interval"],
        keep_stale=tree["stale"] == "keep",
        quiet=tree["quiet"] and not tree["dry_run"],
        dry_run=tree["dry_run"],
        time_limit=parse_time_limit(tree["time_limit"]),
        start_time=start_time,
        wandb=convert_tree(wandb, WandbOptions, "wandb"),
    )

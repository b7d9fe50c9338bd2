"""The entry points. They import no torch, so that --help and bad input get a quick answer."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import DictConfig, open_dict

from hydra_plugins.sd_repro_launcher import BatchLauncher

from ..errors import InputError, JobsFailedError
from ..execution.allocator import retain_freed_memory
from ..execution.console import log_to_console
from .arguments import normalize_arguments
from .composer import COMPOSITION_ERRORS, CONFIG_MODULE, Composer
from .composition import Composition
from .reproduce import reproduce_batch
from .summary import run_summary
from .train import train_batch

_start_time = time.time()  # `time_limit` counts from it, across the batches of a sweep


def run_batch(configs: Sequence[DictConfig]) -> list[float | None]:
    """Run a batch of jobs. Each config has its `hydra` node."""
    runtime = configs[0].hydra.runtime
    directories = [source.path for source in runtime.config_sources if source.schema == "file"]
    retain_freed_memory()
    with contextlib.chdir(runtime.cwd), log_to_console(configs[0].quiet and not configs[0].dry_run):
        HydraConfig.instance().set_config(configs[0])
        composer = Composer(directories)
        jobs = [Composition(config, composer) for config in configs]
        return (reproduce_batch if jobs[0].is_study else train_batch)(jobs, _start_time)


def _run_job(config: DictConfig) -> float | None:
    """A single run, or a job of one of Hydra's own launchers."""
    with open_dict(config):
        config.hydra = HydraConfig.get()
    if config.hydra.mode == RunMode.MULTIRUN:
        return run_batch([config])[0]
    with exit_on_error():  # before Hydra adds a line of its own to the message
        return run_batch([config])[0]


@hydra.main(f"pkg://{CONFIG_MODULE}", "train", version_base="1.3")
def _train(config: DictConfig) -> float | None:
    return _run_job(config)


@hydra.main(f"pkg://{CONFIG_MODULE}", "reproduce", version_base="1.3")
def _reproduce(config: DictConfig) -> float | None:
    return _run_job(config)


def _run_hydra_application(application: Callable[[], None], config_name: str) -> None:
    global _start_time
    _start_time = time.time()
    # Hydra's scan does not find the plugin in an editable install.
    Plugins.instance().register(BatchLauncher)
    # With HYDRA_FULL_ERROR, Hydra raises its errors instead of printing them and exiting with 1.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with exit_on_error():
        sys.argv[1:], directories = normalize_arguments(sys.argv[1:])
        composer = Composer(directories)
        try:
            application()
        except COMPOSITION_ERRORS as error:
            raise composer.explain_error(error, config_name, sys.argv[1:]) from error


def _raise_interrupt(signal_number: int, frame: object) -> None:
    raise KeyboardInterrupt(signal_number)


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    signal.signal(signal.SIGTERM, _raise_interrupt)
    try:
        yield
    except (InputError, JobsFailedError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as interrupt:
        print("\nStopped. The same command continues from the last checkpoint.", file=sys.stderr)
        sys.exit(128 + next(iter(interrupt.args), signal.SIGINT))


def train() -> None:
    _run_hydra_application(_train, "train")


def reproduce() -> None:
    _run_hydra_application(_reproduce, "reproduce")


def summary() -> None:
    with exit_on_error(), log_to_console():
        run_summary(sys.argv[1:])

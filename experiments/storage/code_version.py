"""The version of the code behind a record.

numerics.lock holds a version number, and a hash of each built-in module that can affect a result.
If all the modules of a run match it, the run's version is `v<number>`. An edited module, a user's
module or a file that a config names gives `v<number>+<hash>`.
"""

import functools
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ..config.keys import compute_hash
from ..config.schema import RunConfig
from ..config.targets import BUILT_IN_PACKAGES, iterate_strings, list_coded_components, list_targets
from .sources import SourceFile, collect_sources, find_module_path, read_source

LOCK_PATH = Path(__file__).with_name("numerics.lock")

_EXPERIMENTS = "sd_repro.experiments"
# The modules and packages behind every run, behind every measurement, and behind some runs.
RUN_MODULES = (
    "spectral_dropout",
    f"{_EXPERIMENTS}.training",
    f"{_EXPERIMENTS}.data.cache",
    f"{_EXPERIMENTS}.data.images",
    f"{_EXPERIMENTS}.data.preprocessing",
    f"{_EXPERIMENTS}.execution.job",
)
MEASUREMENT_MODULES = ("spectral_dropout", f"{_EXPERIMENTS}.measurements")
COMPONENT_MODULES = ("sd_repro.models", f"{_EXPERIMENTS}.regularizers")
# A model's or regularizer's import of one of these adds nothing to its version.
INFRASTRUCTURE = tuple(
    f"{_EXPERIMENTS}.{name}" for name in ("config", "data", "errors", "formatting", "storage")
)


@dataclass(frozen=True)
class NumericsLock:
    version: int
    modules: dict[str, str]


@dataclass(frozen=True)
class _Format1Digests:
    """The module hashes of release 0.3.0, whose numerics are version 1."""

    measurement: str
    shared: dict[str, str]
    optional: dict[str, dict[str, str]]  # what importing each of these modules added


@dataclass(frozen=True)
class CodeVersion:
    name: str
    format1_digest: str | None  # what a record of format 1 calls the same numerics
    sources: dict[str, SourceFile] = field(repr=False, compare=False)

    def matches(self, recorded: str) -> bool:
        return recorded in (self.name, self.format1_digest)


def read_lock() -> NumericsLock:
    return msgspec.json.decode(LOCK_PATH.read_bytes(), type=NumericsLock)


def read_packages(names: tuple[str, ...]) -> dict[str, SourceFile]:
    """Every module of the named modules and packages."""
    sources = {}
    for name in names:
        root = find_module_path(name)
        assert root, f"{name} is not installed"
        paths = sorted(root.parent.glob("*.py")) if root.stem == "__init__" else [root]
        for path in paths:
            module = name if path == root else f"{name}.{path.stem}"
            sources[module] = read_source(module, path)
    return sources


def hash_locked_modules() -> dict[str, str]:
    sources = read_packages((*RUN_MODULES, *MEASUREMENT_MODULES, *COMPONENT_MODULES))
    return {name: source.hash for name, source in sorted(sources.items())}


def compute_run_version(config: RunConfig) -> CodeVersion:
    targets = [target for each in list_coded_components(config) for target in list_targets(each)]
    own_sources = collect_sources(targets, exclude=(*RUN_MODULES, *INFRASTRUCTURE))
    digests = dict(_load_format1_digests().shared)
    for name, source in own_sources.items():
        if is_built_in_module(name):
            digests |= _load_format1_digests().optional.get(name, {})
        elif source.path.stat().st_size:
            digests[name] = source.hash
    sources = read_packages(RUN_MODULES) | own_sources
    return _create_version(sources, _hash_named_files(config), compute_hash(digests))


def compute_measurement_version() -> CodeVersion:
    digest = _load_format1_digests().measurement
    return _create_version(read_packages(MEASUREMENT_MODULES), [], digest)


def is_built_in_module(name: str) -> bool:
    return name.partition(".")[0] in BUILT_IN_PACKAGES


def _create_version(
    sources: dict[str, SourceFile], file_hashes: list[str], format1_digest: str
) -> CodeVersion:
    lock = read_lock()
    unlocked = {name: s.hash for name, s in sources.items() if lock.modules.get(name) != s.hash}
    suffix = f"+{compute_hash([unlocked, file_hashes])}" if unlocked or file_hashes else ""
    same_numerics = lock.version == 1 and not any(map(is_built_in_module, unlocked))
    alias = format1_digest if same_numerics and not file_hashes else None
    return CodeVersion(f"v{lock.version}{suffix}", alias, sources)


def _hash_named_files(config: RunConfig) -> list[str]:
    """The content of each file that an argument of a component names."""
    hashes = []
    for _, text in iterate_strings([each.arguments for each in list_coded_components(config)]):
        path = Path(text).expanduser() if text.startswith("~/") else Path(text)
        if path.is_file():
            with path.open("rb") as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashes


@functools.cache
def _load_format1_digests() -> _Format1Digests:
    content = Path(__file__).with_name("format1_digests.json").read_bytes()
    return msgspec.json.decode(content, type=_Format1Digests)

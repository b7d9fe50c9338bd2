"""Refreshes numerics.lock, if the golden values still hold or a new version is given."""

import argparse
import sys
from pathlib import Path

import msgspec

from sd_repro.experiments.storage.code_version import (
    LOCK_PATH,
    NumericsLock,
    hash_locked_modules,
    read_lock,
)

from . import golden


def write_json(path: Path, value: object) -> None:
    path.write_bytes(msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n")


def refresh_lock(new_version: int | None) -> None:
    version, stored = read_lock().version, golden.read_golden_values().cases
    if new_version is not None and new_version <= version:
        sys.exit(f"error: VERSION must be above the current version {version}, got {new_version}")
    cases = {case: golden.compute_case(case) for case in golden.list_cases()}
    if new_version is None:
        kept = {case: values for case, values in stored.items() if case in cases}
        if changed := [case for case in kept if not golden.is_close(cases[case], kept[case])]:
            sys.exit(
                f"error: the results of these cases changed: {'; '.join(changed)}\n"
                f"If that is intended, run `make lock VERSION={version + 1}`. "
                "Every existing record then counts as from other code."
            )
        cases |= kept
    version = new_version or version
    write_json(golden.GOLDEN_PATH, golden.GoldenValues(version, cases))
    write_json(LOCK_PATH, NumericsLock(version, hash_locked_modules()))
    print(f"{LOCK_PATH.name} is up to date, at version {version}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", nargs="?", type=int)
    refresh_lock(parser.parse_args().version)

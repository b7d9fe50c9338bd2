"""The experiments in a results directory: their settings, filters on them, and baselines."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..config.schema import RunConfig, Tree
from ..config.serialization import SETTINGS, THRESHOLDS, serialize_config
from ..config.trees import flatten_tree, omit_keys
from ..errors import InputError
from ..storage.store import ResultStore
from ..studies.groups import RunGroup

Filters = Mapping[str, Sequence[object]]  # by key, the values that pass

COLUMN_ORDER = (*SETTINGS, "precision", "data")
MAX_LISTED_VALUES = 12


class Experiment(NamedTuple):
    """The runs that differ only in their seed."""

    settings: Tree  # with the precision and the data's fingerprint
    group: RunGroup

    def get_values(self, keys: Collection[str]) -> tuple[object, ...]:
        return tuple(map(self.settings.get, keys))


def normalize_value(value: object) -> object:
    """A hashable value, which prints a whole number without a fraction."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def get_settings(config: RunConfig) -> Tree:
    """Under dotted keys, with `dataset` for `dataset.name`. A null clipping is a setting too."""
    leaves = flatten_tree(omit_keys(serialize_config(config), "profile"))
    return {
        key.removesuffix(".name"): normalize_value(value)
        for key, value in leaves.items()
        if value is not None or key == "max_grad_norm"
    }


def load_experiments(directory: Path, filters: Filters) -> list[Experiment]:
    """Raises InputError if no run passes the filters."""
    store, experiments = ResultStore(directory.expanduser()), []
    all_runs, seeds = store.select_all_runs(), filters.get("seed")
    if not all_runs:
        raise InputError(f"there are no run records in {directory / 'runs'}")
    for runs in all_runs:
        if runs := {seed: run for seed, run in runs.items() if not seeds or seed in seeds}:
            run = next(iter(runs.values()))
            origin = {"precision": run.provenance.precision}
            origin |= {"data": run.provenance.data.fingerprint[:8]}
            settings = omit_keys(get_settings(run.config), "seed") | origin
            group = RunGroup(run.config).attach_records(store, runs, {})
            experiments.append(Experiment(settings, group))
    if not experiments:
        raise InputError(f"no run has seed={','.join(map(str, seeds or ()))}")
    return select_experiments(experiments, omit_keys(dict(filters), "seed"))


def check_key(key: str, experiments: Sequence[Experiment]) -> None:
    if not any(key in each.settings for each in experiments):
        keys = [k for k in list_keys(experiments) if not k.endswith("_target_")]
        similar = difflib.get_close_matches(key, keys, n=1)
        hint = f"did you mean {similar[0]!r}?" if similar else f"choose from: {', '.join(keys)}"
        raise InputError(f"no selected run has the setting {key!r}; {hint}")


def select_experiments(experiments: list[Experiment], filters: Filters) -> list[Experiment]:
    for key, values in filters.items():
        check_key(key, experiments)
        accepted = set(map(normalize_value, values))
        accepted |= set(map(str, accepted))  # a name or a fingerprint may look like a number
        if not (selected := [each for each in experiments if each.settings.get(key) in accepted]):
            known = list(dict.fromkeys(each.settings.get(key) for each in experiments))
            rest = ", ..." if len(known) > MAX_LISTED_VALUES else ""
            raise InputError(
                f"no selected run has {key}={_format_values(values, ',')}; "
                f"the runs have: {_format_values(known[:MAX_LISTED_VALUES], ', ')}{rest}"
            )
        experiments = selected
    return experiments


def _is_owned(key: str, owner: str) -> bool:
    """Whether a change of the setting `owner` can bring a change of `key` with it."""
    if key == "data":
        return owner.partition(".")[0] in ("dataset", "split")
    if key == "position.at":
        return owner in ("regularizer", "model")
    return key.startswith(f"{owner}.") or {key, owner} == set(THRESHOLDS)


def may_follow(key: str, owner: str) -> bool:
    """Likewise, with `owner` itself, and with the rate that is tuned for each component."""
    is_tuned = key == "lr" and owner in ("regularizer", "model", "optimizer")
    return key == owner or is_tuned or _is_owned(key, owner)


def is_determined(key: str, owners: Collection[str], experiments: Sequence[Experiment]) -> bool:
    """Whether the experiments that agree on `owners` also agree on `key`."""
    pairs = {(each.get_values(owners), each.settings.get(key)) for each in experiments}
    return len(pairs) == len(dict(pairs))


def list_varied_keys(experiments: Sequence[Experiment]) -> list[str]:
    """The keys that vary, less those that only follow from the name of their component."""
    keys, varied = list_keys(experiments), []
    for key in keys:
        owners = [owner for owner in keys if owner not in THRESHOLDS and _is_owned(key, owner)]
        values = {each.settings.get(key) for each in experiments}
        is_main = key in ("regularizer.p", "position.at") and len(values - {None}) > 1
        if is_main or (len(values) > 1 and not is_determined(key, owners, experiments)):
            varied.append(key)
    return varied


def match_baselines(
    experiments: list[Experiment], keys: Sequence[str], baseline: Filters
) -> list[Experiment | str]:
    """For each experiment, the baseline with its other `keys`, or else why there is none."""
    fixed = [key for key in keys if not any(may_follow(key, b) for b in baseline)]
    candidates = defaultdict(list)
    for each in select_experiments(experiments, baseline):
        candidates[each.get_values(fixed)].append(each)
    indices = {}  # several candidates differ in keys such as regularizer.p, which must match too
    for values, members in candidates.items():
        free = [key for key in keys if not is_determined(key, (), members)]
        indices[values] = free, {each.get_values(free): each for each in members}

    def match(experiment: Experiment) -> Experiment | str:
        if (values := experiment.get_values(fixed)) not in indices:
            return "no baseline has its other settings"
        free, index = indices[values]
        reason = f"choose one baseline by {' and '.join(free)}"
        return index.get(experiment.get_values(free), reason)

    return list(map(match, experiments))


def list_keys(experiments: Sequence[Experiment]) -> list[str]:
    keys = dict.fromkeys(key for each in experiments for key in each.settings)
    return sorted(keys, key=lambda key: (COLUMN_ORDER.index(key.partition(".")[0]), "." in key))


def _format_values(values: Sequence[object], separator: str) -> str:
    return separator.join("null" if value is None else str(value) for value in values)

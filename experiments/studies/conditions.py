"""What an output must state about the groups that it shows."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..config.keys import format_run_label
from ..formatting import format_count
from ..storage.record_files import Record
from .groups import FAILURES, RunGroup

MAX_NAMED_RUNS = 6  # or seeds


def format_conditions(groups: Sequence[RunGroup]) -> str:
    """The profile, clipping, epochs, depth, data, seeds and hardware behind `groups`."""
    groups = [group for group in groups if group.records] or groups
    configs = [group.config for group in groups]
    records = [(group, record) for group in groups for record in group.records.values()]
    depths = _join(c.model.arguments["depth"] for c in configs if "depth" in c.model.arguments)
    parts = [
        f"Profile {_join(config.profile for config in configs)}",
        format_epochs(groups),
        _join(format_clipping(config.max_grad_norm) for config in configs),
        f"ResNet depth {depths}" if depths else "",
        _join(_format_data(group, record) for group, record in records)
        or _join(config.dataset.meta.label for config in configs),
        _format_seeds(groups) if records else "no runs yet",
        _join(f"{r.provenance.precision} on {r.provenance.device}" for _, r in records),
    ]
    return "; ".join(filter(None, parts)) + "."


def list_caveats(groups: Sequence[RunGroup]) -> list[str]:
    """What failed, is from other code, or is pooled or tuned unequally."""
    caveats = []
    for status in FAILURES:
        configs = [replace(g.config, seed=s) for g in groups for s in g.list_failed_seeds(status)]
        if labels := list(dict.fromkeys(map(format_run_label, configs))):
            is_short = len(labels) <= MAX_NAMED_RUNS
            runs = "; ".join(labels) if is_short else format_count(len(labels), "run")
            caveats.append(f"{status.capitalize()}, and in no mean: {runs}.")
    if stale_count := sum(seed in g.records for g in groups for seed in g.stale_seeds):
        caveats.append(f"From other code than today's: {format_count(stale_count, 'run')}.")
    if kinds := _join(kind for group in groups for kind in group.mixed_origins):
        caveats.append(f"Some cells pool seeds that differ in their {kinds}.")
    counts = sorted({group.budget.trials for group in groups if group.budget and group.records})
    if len(counts) > 1:
        caveats.append(
            f"The searches behind these settings differ in size: {_join(counts)} trials."
        )
    return caveats


def list_spectral_settings(groups: Sequence[RunGroup]) -> list[str]:
    """For each network, the settings of the groups that stand for the paper's spectral dropout."""
    by_heading: dict[str, list[RunGroup]] = {}
    for group in groups:
        is_spectral = group.config.regularizer.name == "spectral"
        if is_spectral and group.records and (group.fallback or group.replaces):
            by_heading.setdefault(group.title, []).append(group)
    sentences = []
    for title, members in by_heading.items():
        settings = [
            f"{key} = {' or '.join(dict.fromkeys(map(str, values)))}"
            for key in ("p", "tau", "eta", "transform")
            if None not in (values := [g.config.regularizer.arguments.get(key) for g in members])
        ]
        settings.append(f"at {'+'.join(members[0].config.sites)}")
        if percents := [each for group in members for each in group.retained_percents.values()]:
            settings.append(f"{100 - statistics.fmean(percents):.0f}% pruned")
        sentences.append(f"{title}: spectral dropout has {', '.join(settings)}.")
    return sentences


def format_clipping(max_grad_norm: float | None) -> str:
    if max_grad_norm is None:
        return "trained without gradient clipping"
    return f"gradient norm clipped at {max_grad_norm:g}"


def _format_data(group: RunGroup, record: Record) -> str:
    data = record.provenance.data
    facts = [f"{data.train_size:,} training and {data.eval_size:,} {group.split_name} images"]
    facts += [f"UNOFFICIAL: {data.unofficial}"] if data.unofficial else []
    return f"{group.config.dataset.meta.label} ({'; '.join([*facts, *data.notes])})"


def format_epochs(groups: Sequence[RunGroup]) -> str:
    """The most common count, and then the exceptions."""
    pairs = {(group.heading, group.config.epochs) for group in groups}
    if len(pairs) > len(dict(pairs)):  # they vary for one network and data set
        return f"{_join(sorted(epochs for _, epochs in pairs))} epochs"
    mode = statistics.mode(group.config.epochs for group in groups)
    others = _join(f"{g.heading}: {g.config.epochs}" for g in groups if g.config.epochs != mode)
    return f"{format_count(mode, 'epoch')} ({others})" if others else format_count(mode, "epoch")


def format_seed_counts(counts: Sequence[int]) -> str:
    lowest = f"{min(counts)} to " if min(counts) < max(counts) else ""
    return lowest + format_count(max(counts), "seed")


def _format_seeds(groups: Sequence[RunGroup]) -> str:
    counts = Counter(tuple(group.records) for group in groups)
    texts = {seeds: f"seed{'s' if len(seeds) > 1 else ''} {_join(seeds)}" for seeds in counts}
    if len(counts) > MAX_NAMED_RUNS or max(map(len, counts)) > MAX_NAMED_RUNS:
        return format_seed_counts([len(seeds) for seeds in counts])
    if len(counts) == 1:
        return _join(texts.values())
    return " and ".join(
        f"{texts[seeds]} for {format_count(count, 'setting')}"
        for seeds, count in counts.most_common()
    )


def _join(values: Iterable[object]) -> str:
    return ", ".join(dict.fromkeys(map(str, values)))

"""Exporting the published weights: LeNet's seed 0, with dropout and with spectral dropout."""

import itertools
from pathlib import Path

from sd_repro.experiments.storage.checkpoints import read_checkpoint, save_checkpoint
from sd_repro.experiments.storage.store import ResultStore
from sd_repro.experiments.studies.comparison import AS_IN_PAPER
from sd_repro.experiments.studies.groups import GroupKey, Groups

DATASETS = ("mnist", "cifar10")
ROWS = {"dropout": "dropout", "spectral": AS_IN_PAPER}  # of the headline table, by file name


def export_weights(groups: Groups, store: ResultStore) -> None:
    """`groups` are the headline's. A file stays if its run, or the run's checkpoint, is missing."""
    for dataset, (name, row) in itertools.product(DATASETS, ROWS.items()):
        run = groups[GroupKey("lenet", row, dataset)].finished_runs.get(0)
        if run and (source := store.directory / "checkpoints" / f"{run.name}.pt").exists():
            export_checkpoint(source, store.directory / "weights" / f"{dataset}-lenet-{name}.pt")


def export_checkpoint(source: Path, destination: Path) -> None:
    """A whitening matrix takes 18 MiB, so a data set's models share one file of it, in float16."""
    checkpoint = read_checkpoint(source)
    statistics = checkpoint["data"]["preprocessing"]["statistics"]
    if "whitening" in statistics:
        statistics["whitening"] = statistics["whitening"].half()
        name = f"{checkpoint['config']['dataset']['name']}-preprocessing.pt"
        save_checkpoint(destination.with_name(name), {"data": checkpoint["data"]})
        checkpoint["data"] = name
    save_checkpoint(destination, checkpoint)

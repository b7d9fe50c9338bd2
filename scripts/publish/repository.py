"""Updating the default choices, the outputs, the README and the weights from the records."""

import re
from dataclasses import replace
from pathlib import Path

from sd_repro.experiments.cli.composition import compose_study_options
from sd_repro.experiments.config.options import StudyOptions
from sd_repro.experiments.report.readme import format_headline_table, render_headline
from sd_repro.experiments.report.writing import write_study
from sd_repro.experiments.storage.files import write_atomically
from sd_repro.experiments.storage.store import ResultStore
from sd_repro.experiments.studies.output import Output
from sd_repro.experiments.tuning.choices_file import FILE_NAME, merge_choices, read_choices

from .weights import export_weights

RESULTS_DIRECTORY = Path("results/published")
DEFAULT_CHOICES = Path("configs") / FILE_NAME
DEFAULT_CHOICES_HEADER = b"# Our choices, which `make publish` copies from results/published.\n"
# By output directory, the overrides that render it.
OUTPUTS = {
    "paper": "study=report",
    "paper-untuned": "study=figure1 train=false choices=none",
    "short": "study=tune profile=short datasets=[mnist,cifar10] seeds=[0] train=false",
    "short-unclipped": "study=report profile=short max_grad_norm=null",
}
README_TABLE = re.compile(r"(<!-- results: (\S+) -->\n).*?(?=<!-- /results -->)", re.DOTALL)


def update_repository(root: Path) -> None:
    store = ResultStore(root / RESULTS_DIRECTORY)
    options = {name: _compose_options(root, name) for name in OUTPUTS}
    _update_default_choices(root, options["paper"])
    for each in options.values():
        if each.output_directory.exists():
            write_study(each, store)
    readme_path = root / "README.md"
    readme = readme_path.read_text()
    names = {"paper", *(name for _, name in README_TABLE.findall(readme))}
    headlines = {name: render_headline(options[name], store) for name in names}
    write_atomically(readme_path, _replace_tables(readme, headlines).encode())
    export_weights(headlines["paper"].groups, store)


def _compose_options(root: Path, name: str) -> StudyOptions:
    results_directory = root / RESULTS_DIRECTORY
    locations = [f"results_dir={results_directory}"]
    if not name.endswith("-unclipped"):
        locations.append(f"choices={root / DEFAULT_CHOICES}")
    options = compose_study_options([*locations, *OUTPUTS[name].split()])
    return replace(options, output_directory=results_directory / name)


def _update_default_choices(root: Path, options: StudyOptions) -> None:
    """The entries that a search wrote. One of the `paper` profile replaces one of `short`."""
    paths = (root / RESULTS_DIRECTORY / name / FILE_NAME for name in ("short", "paper"))
    entries = {
        key: choice
        for path in paths
        for key, choice in read_choices(path, options.builder).entries.items()
        if choice.budget
    }
    if entries:
        write_atomically(root / DEFAULT_CHOICES, merge_choices(DEFAULT_CHOICES_HEADER, entries))


def _replace_tables(readme: str, headlines: dict[str, Output]) -> str:
    def format_table(match: re.Match[str]) -> str:
        return f"{match[1]}{format_headline_table(headlines[match[2]])}\n"

    return README_TABLE.sub(format_table, readme)

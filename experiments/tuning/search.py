"""The searches of `study=tune`, and the choices that their records give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..config.options import StudyOptions
from ..config.resolution import get_reserved_sites
from ..config.schema import RunConfig, Tree, TrialGrid
from ..errors import InputError
from ..storage.records import RunRecord
from ..storage.store import ResultStore
from .choices import Budget, Choice, ChoiceKey, Choices, get_fixed_settings
from .choices_file import FILE_NAME, read_choices
from .selection import list_common_seeds, list_mean_errors, select_best_trial
from .spaces import expand_grid, propose_trials

MODELS = ("lenet", "nin", "resnet")
REGULARIZERS = ("none", "dropout", "dropconnect", "spectral")
TRIAL_COUNTS = {"paper": 16, "short": 8, "smoke": 2}  # by profile
# The grids of release 0.3.0, by a regularizer's family or kind of site. Its entries in tuned.yaml
# have no checksum, so only repeating the selection tells them from a user's edit.
FORMAT1_GRIDS = {
    None: TrialGrid([0.125, 0.25, 0.5, 1, 2, 4], [{}]),
    "dropout": TrialGrid([0.5, 1], [{"p": 0.2}, {"p": 0.35}, {"p": 0.5}]),
    "spectral": TrialGrid([0.5, 1], [{"eta": 0.3}, {"tau": 0.3}, {"tau": 0.1}]),
}


@dataclass(frozen=True)
class Trial:
    settings: Tree
    config: RunConfig
    runs: dict[int, RunRecord]  # by seed


@dataclass(frozen=True)
class Search:
    """The trials of one regularizer in one model on one data set."""

    options: ChoiceKey  # the names of the options, which may differ from the components'
    trials: Sequence[Trial]
    seeds: Sequence[int]  # those that every trial needs

    @property
    def key(self) -> ChoiceKey:
        return get_choice_key(self.trials[0].config)

    @property
    def is_complete(self) -> bool:
        return self.count_complete_trials() == len(self.trials)

    def count_complete_trials(self) -> int:
        """The number of leading trials that have every seed."""
        is_done = [set(self.seeds) <= trial.runs.keys() for trial in self.trials]
        return [*is_done, False].index(False)

    @cached_property
    def choice(self) -> Choice | None:
        """None while a run is missing, and if every trial failed."""
        runs = [trial.runs for trial in self.trials]
        index = select_best_trial(list_mean_errors(runs)) if self.is_complete else None
        if index is None:
            return None
        config = self.trials[index].config
        budget = Budget(len(runs), list_common_seeds(runs), config.epochs, config.max_grad_norm)
        return Choice(self.trials[index].settings, budget)


@dataclass(frozen=True)
class Tuning:
    """The state of tuning in one output directory."""

    choices: Choices  # those of its tuned.yaml, updated with `unsaved`
    defaults: Choices
    searches: Sequence[Search]
    unsaved: dict[ChoiceKey, Choice]
    pending_models: frozenset[str]  # those with trials yet to train


def get_choice_key(config: RunConfig) -> ChoiceKey:
    return ChoiceKey(config.dataset.name, config.model.name, config.regularizer.name)


def list_regularizers(options: StudyOptions, own: Sequence[str] = REGULARIZERS) -> list[str]:
    """The competitors: `regularizers`, or else the study's `own`, and then `also`."""
    names = [*(own if options.regularizers is None else options.regularizers), *options.also]
    if not names:
        raise InputError("regularizers must name at least one regularizer, got []")
    return list(dict.fromkeys(names))


def list_models(options: StudyOptions, own: Sequence[str] = MODELS) -> Sequence[str]:
    return [options.model] if options.model else own


def is_selected(options: StudyOptions, config: RunConfig) -> bool:
    """Whether `models` and `datasets` allow training `config`."""
    limits = ((config.model.name, options.models), (config.dataset.name, options.datasets))
    return all(names is None or name in names for name, names in limits)


def resolve_tuning(options: StudyOptions, store: ResultStore) -> Tuning:
    """Read the choices. For `tune` and `all`, add those of each complete comparison."""
    builder = options.builder
    choices = read_choices(options.output_directory / FILE_NAME, builder)
    grid_searches = _repeat_format1_searches(options, store, choices)
    for key, search in grid_searches.items():
        assert search.choice
        choices.entries[key] = search.choice
    searches: list[Search] = []
    unsaved: dict[ChoiceKey, Choice] = {}
    pending_models = set()
    for dataset in _list_tuned_datasets(options, choices):
        for model in list_models(options):
            comparison = _load_comparison(options, store, choices, dataset, model)
            config = comparison[0].trials[0].config
            if config.max_grad_norm is None and not options.train and not options.trials:
                older = [grid_searches[s.key] for s in comparison if s.key in grid_searches]
                comparison = older or comparison
            is_complete = all(search.is_complete for search in comparison)
            searches += comparison
            if options.name == "report":
                continue
            if not is_complete and is_selected(options, config):
                pending_models.add(config.model.name)
            for search in comparison if is_complete else ():
                is_new = search.choice != choices.entries.get(search.key)
                if search.choice and is_new and choices.is_replaceable(search.key):
                    unsaved[search.key] = search.choice
    return Tuning(
        choices=replace(choices, entries=choices.entries | unsaved),
        defaults=read_choices(options.default_choices, builder),
        searches=searches,
        unsaved=unsaved,
        pending_models=frozenset(pending_models),
    )


def _list_tuned_datasets(options: StudyOptions, choices: Choices) -> Sequence[str]:
    if options.name not in ("tune", "all", "report"):
        return []
    if options.dataset or options.datasets is not None:
        return [options.dataset] if options.dataset else options.datasets or ()
    saved = [key.dataset for key, choice in choices.entries.items() if choice.budget]
    known = [] if options.train else options.builder.list_options("dataset")
    return list(dict.fromkeys([*options.profile.tune_on, *(n for n in saved if n in known)]))


def _load_comparison(
    options: StudyOptions, store: ResultStore, choices: Choices, dataset: str, model: str
) -> list[Search]:
    """One search for each competitor, all with the same budget.

    Without `trials`, rendering takes the saved budget, and training never goes below it.
    """
    names = [ChoiceKey(dataset, model, name) for name in list_regularizers(options)]
    configs = [options.builder.build_config(*each) for each in names]
    saved = (choices.entries.get(get_choice_key(config)) for config in configs)
    budgets = [choice.budget for choice in saved if choice and choice.budget]
    budgets = [each for each in budgets if each.max_grad_norm == configs[0].max_grad_norm]
    count, seeds = TRIAL_COUNTS.get(options.profile.name, TRIAL_COUNTS["short"]), options.seeds
    if budgets:
        largest = max(budgets, key=lambda budget: budget.trials)
        count = max(count, largest.trials) if options.train else largest.trials
        seeds = seeds if options.train else largest.seeds
    count = options.trials or count
    return [
        Search(each, _load_trials(options, store, each, propose_trials(config, count)), seeds)
        for each, config in zip(names, configs, strict=True)
    ]


def _load_trials(
    options: StudyOptions,
    store: ResultStore,
    names: ChoiceKey,
    proposals: Sequence[Tree],
    shared: Tree | None = None,
) -> list[Trial]:
    trials = []
    for settings in proposals:
        row = get_fixed_settings(options.builder, names.regularizer) | (shared or {}) | settings
        config = options.builder.build_config(*names, row=row | {"split": "val"})
        trials.append(Trial(settings, config, store.select_runs(config)))
    return trials


def _repeat_format1_searches(
    options: StudyOptions, store: ResultStore, choices: Choices
) -> dict[ChoiceKey, Search]:
    """The searches of release 0.3.0 whose records still give the entries without a budget."""
    searches = {}
    for key, entry in choices.entries.items():
        sites = choices.positions.get((key.dataset, key.model))
        if entry.budget or not sites:
            continue
        names = ChoiceKey(options.dataset or key.dataset, options.model or key.model, key[2])
        try:
            config = options.builder.build_config(*names)
        except InputError:  # a component is in an absent config directory
            continue
        meta = config.regularizer.meta
        grid = meta.trials or FORMAT1_GRIDS.get(meta.family or meta.sites, FORMAT1_GRIDS[None])
        sites = get_reserved_sites(meta, config.model.meta) or sites
        shared = {"position.at": sites, "max_grad_norm": None}
        trials = _load_trials(options, store, names, expand_grid(config, grid), shared)
        search = Search(names, trials, list_common_seeds([trial.runs for trial in trials]))
        if search.key == key and search.choice and search.choice.settings == entry.settings:
            searches[key] = search
    return searches

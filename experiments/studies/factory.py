"""Naming the runs of a study: which tuned choices a group takes, and how it is labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ..config.options import StudyOptions
from ..config.resolution import get_reserved_sites
from ..config.schema import ModelMeta, RegularizerMeta, RunConfig, Tree
from ..config.serialization import THRESHOLDS, parse_component
from ..config.tasks import Measurement
from ..config.trees import flatten_tree
from ..tuning.choices import Budget, Choice, ChoiceKey, get_fixed_settings, inherit_settings
from ..tuning.search import MODELS, Tuning, list_models
from .groups import RunGroup, TuningLabel


class _Match(NamedTuple):
    choice: Choice
    label: TuningLabel


@dataclass(frozen=True)
class GroupFactory:
    options: StudyOptions
    tuning: Tuning

    def list_models(self, own: Sequence[str] = MODELS) -> Sequence[str]:
        return list_models(self.options, own)

    def create_group(
        self,
        dataset: str,
        model: str,
        regularizer: str,
        row: Tree | None = None,
        *,
        measurement: Measurement | None = None,
        use_choices: bool = True,
        use_rate_only: bool = False,
    ) -> RunGroup:
        """`row` holds the settings that the group's label promises. No override changes them."""
        builder, dataset = self.options.builder, self.options.dataset or dataset
        row = get_fixed_settings(builder, regularizer) | (row or {})
        if not use_choices:
            config = builder.build_config(dataset, model, regularizer, row=row)
            return RunGroup(config, self.options.seeds, measurement=measurement)
        names = ChoiceKey(dataset, model, regularizer)._asdict()
        trees = {group: builder.load_option(group, name) for group, name in names.items()}
        match = self._match_choice(trees)
        tuned = {k: v for k, v in match.choice.settings.items() if k == "lr" or not use_rate_only}
        config = builder.build_config(dataset, model, regularizer, tuned=tuned, row=row)
        label, budget = self._label_choice(match, config, trees, row)
        label = "carried over" if label == "tuned" and tuned != match.choice.settings else label
        is_deferred = config.model.name in self.tuning.pending_models
        return RunGroup(config, self.options.seeds, label, budget, measurement, is_deferred)

    def create_paper_group(
        self,
        dataset: str,
        model: str,
        regularizer: str,
        row: Tree | None = None,
        *,
        measurement: Measurement | None = None,
    ) -> RunGroup:
        """Spectral dropout and its variants take only their tuned rate, and so the paper's setting.

        The group with all the tuned settings is the fallback, which no study trains.
        """
        create = partial(
            self.create_group, dataset, model, regularizer, row, measurement=measurement
        )
        tuned = create()
        if tuned.config.regularizer.meta.family != "spectral":
            return tuned
        return replace(create(use_rate_only=True), fallback=replace(tuned, seeds=()))

    def _match_choice(self, trees: Tree) -> _Match:
        """The regularizer's entry or else its family's: the directory's, or else the default."""
        dataset, option = str(trees["dataset"]["name"]), trees["regularizer"]
        model = parse_component(trees["model"], ModelMeta)
        regularizer = parse_component(option, RegularizerMeta)
        family, shared = regularizer.meta.family, dict[str, object]()
        has_own_sites = get_reserved_sites(regularizer.meta, model.meta) is not None
        for choices in (self.tuning.choices, self.tuning.defaults):
            sites = choices.find_position(dataset, model.name)
            position = {"position.at": sites} if sites and not has_own_sites else {}
            shared = shared or dict(position)
            key = choices.find_entry(dataset, model.name, regularizer.name)
            if key := key or choices.find_entry(dataset, model.name, family or ""):
                entry = choices.entries[key]
                settings = entry.settings
                if key.regularizer != regularizer.name:
                    parent = self.options.builder.load_option("regularizer", key.regularizer)
                    settings = inherit_settings(settings, parent, option)
                label: TuningLabel = "carried over"
                if choices is self.tuning.defaults:
                    label = "default choices"
                elif entry.budget is None:
                    label = "hand-edited"
                elif key == (dataset, model.name, regularizer.name):
                    label = "tuned"
                return _Match(Choice(position | settings, entry.budget), label)
        return _Match(Choice(shared, None), "untuned")

    def _label_choice(
        self, match: _Match, config: RunConfig, trees: Tree, row: Tree
    ) -> tuple[TuningLabel, Budget | None]:
        """The label of `match` for `config`, and its budget if the search holds for `config`."""
        builder, (choice, label), budget = self.options.builder, match, match.choice.budget
        chosen_keys = set(choice.settings) - (set() if config.sites else {"position.at"})
        chosen_keys |= set(THRESHOLDS) if chosen_keys & set(THRESHOLDS) else set()
        overridden_keys = {key.replace("position.name", "position.at") for key in builder.overrides}
        row_keys = {*row, *(THRESHOLDS if row.keys() & set(THRESHOLDS) else ())}
        if chosen_keys & overridden_keys - row_keys:
            return "untuned", None
        if budget and budget.max_grad_norm is None and config.max_grad_norm is not None:
            return "chosen without clipping", None
        if budget and label == "tuned":
            searched = flatten_tree(builder.defaults | trees) | choice.settings
            is_varied = any(searched.get(key) != row[key] for key in row if key != "split")
            recipe = (config.epochs, config.max_grad_norm)
            if is_varied or recipe != (budget.epochs, budget.max_grad_norm):
                return "carried over", budget
        return label, budget

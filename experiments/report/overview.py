"""The report's opening page. Whatever it says of results comes from the records."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..config.tasks import deduplicate_tasks
from ..formatting import format_count
from ..studies.comparison import AS_IN_PAPER
from ..studies.conditions import format_clipping, format_epochs, format_seed_counts
from ..studies.differences import format_tally
from ..studies.groups import RunGroup
from ..studies.headline import compare_with_dropout, split_columns
from ..studies.output import Output, format_cost
from .formats import escape_markdown, join_paragraphs

SCOPE = """\
**Scope.** Khan, Hayat and Porikli (2019), *Regularization of Deep Neural Networks with Spectral
Dropout*, report that pruning the weak DCT coefficients of a layer's activations regularizes better
than dropout, in three networks on three data sets. We test that claim and eight others."""
METHOD = """\
**Method.** The code is written from the paper's text. One seed gives every regularizer the same
initial weights and batches, and no setting is chosen by test error."""
EASY = """\
**What was easy.** The layer follows from the paper's equations, and the networks from its
Table I."""
HARD = """\
**What was hard.** We found no code by the authors. The paper gives no optimizer, learning rate,
threshold or backward pass, so each is our reading of it."""
SETTING_PHRASES = {AS_IN_PAPER: "With the paper's setting", "spectral": "With {} settings"}


def format_overview(outputs: Mapping[str, Output], has_paper_budget: bool, claims: str) -> str:
    """`claims` is the table of verdicts."""
    groups = [g for output in outputs.values() for g in output.groups.values() if g.runs]
    headline = outputs["headline"]
    budget = "" if has_paper_budget else "This is not the paper's budget: verdicts are indicative."
    figure = f"![{headline.title}](headline.png)" if headline.draw else ""
    caption = "Bars are 95% intervals over paired seeds; a hollow point has none." if figure else ""
    return join_paragraphs(
        _extend(SCOPE, _format_coverage(outputs, groups)),
        _extend(METHOD, _format_training(groups), budget),
        _extend(
            "**Results.**", *_list_findings(outputs) or ["No comparison with dropout has run."]
        ),
        figure,
        caption,
        claims,
        EASY,
        _extend(HARD, _format_failures(groups), _format_remaining_cost(outputs)),
    )


def _extend(paragraph: str, *sentences: str) -> str:
    return "\n".join([paragraph, *map(escape_markdown, filter(None, sentences))])


def _format_coverage(outputs: Mapping[str, Output], groups: Sequence[RunGroup]) -> str:
    run_count = len({run.name for group in groups for run in group.runs.values()})
    datasets: dict[str, dict[str, None]] = {}
    for group in groups:
        label = group.config.dataset.meta.label + (
            " (unofficial data)" if group.is_unofficial else ""
        )
        datasets.setdefault(group.config.model.meta.label, {})[label] = None
    trained = "; ".join(f"{model} on {', '.join(labels)}" for model, labels in datasets.items())
    models = (group.config.model.meta.label for group in outputs["headline"].groups.values())
    absent = [model for model in dict.fromkeys(models) if model not in datasets]
    sentences = (
        [f"The results rest on {format_count(run_count, 'run')}: {trained}."] if groups else []
    )
    return " ".join(sentences + ([f"Not trained: {', '.join(absent)}."] if absent else []))


def _format_training(groups: Sequence[RunGroup]) -> str:
    if not groups:
        return ""
    norms = Counter(group.config.max_grad_norm for group in groups)
    clipping = format_clipping(norms.most_common(1)[0][0])
    seed_counts = format_seed_counts([len(group.runs) for group in groups])
    return (
        f"The runs have {format_epochs(groups)} and {seed_counts} "
        f"({clipping}{', except where marked' if len(norms) > 1 else ''})."
    )


def _list_findings(outputs: Mapping[str, Output]) -> list[str]:
    columns = list(map(compare_with_dropout, split_columns(outputs["headline"].groups)))
    findings = []
    for name, phrase in SETTING_PHRASES.items():
        if differences := [column[name] for column in columns if name in column]:
            kind = "tuned" if all(each.group.budget for each in differences) else "other"
            findings.append(f"{phrase.format(kind)}, {format_tally(differences, 'comparison')}")
    return findings


def _format_failures(groups: Sequence[RunGroup]) -> str:
    names = {group.runs[seed].name for group in groups for seed in group.failures}
    return f"{format_count(len(names), 'run')} diverged or collapsed." if names else ""


def _format_remaining_cost(outputs: Mapping[str, Output]) -> str:
    completions = (c for name, each in outputs.items() if name != "tune" for c in each.completions)
    tasks = deduplicate_tasks(task for completion in completions for task in completion.tasks)
    return f"What is not run, apart from tuning, is {format_cost(tasks)}." if tasks else ""

"""The README's results."""

from dataclasses import replace

from ..config.options import StudyOptions
from ..storage.store import ResultStore
from ..studies.output import Output
from .formats import format_markdown_table, join_paragraphs
from .writing import render_study


def render_headline(options: StudyOptions, store: ResultStore) -> Output:
    return render_study(replace(options, name="headline", train=False), store)["headline"]


def format_headline_table(headline: Output) -> str:
    """A Markdown table with a row for each network and data set that has runs, or else ""."""
    return join_paragraphs(*map(format_markdown_table, headline.tables))

"""An output as Markdown, CSV, PNG and PDF. In each, a user's text stays text."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tabulate import tabulate

from ..studies.output import Completion, Output, format_cost
from ..studies.tables import MARKERS, Cell, Table
from .latex import format_latex

STYLE_PATH = Path(__file__).with_name("figures.mplstyle")
SUPERSCRIPTS = str.maketrans(MARKERS, "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖ")


def escape_markdown(text: str) -> str:
    """Escape what Markdown would read as markup. An underscore inside a word is none."""
    markup = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^#"
    return re.sub(markup, r"\\\g<0>", " ".join(text.split()))


def format_markdown_table(table: Table) -> str:
    """The caption, the table and its footnotes."""
    markers = table.assign_markers()

    def format_cell(cell: Cell) -> str:
        text = escape_markdown(cell.text)
        marker = markers.get(cell.note, "").translate(SUPERSCRIPTS)
        return (f"**{text}{marker}**" if cell.is_best else text + marker) + cell.suffix

    header, *rows = (list(map(format_cell, row)) for row in table.list_cells())
    caption = f"{escape_markdown(table.caption)}:" if table.caption else ""
    grid = tabulate(rows, header, "pipe", disable_numparse=True)
    return join_paragraphs(caption, grid, escape_markdown(format_footnotes(table)))


def format_footnotes(table: Table) -> str:
    notes = (f"{marker.translate(SUPERSCRIPTS)} {text}" for marker, text in table.list_footnotes())
    return " ".join(note.strip() for note in notes)


def format_markdown(output: Output, image_url: str | None = None, level: int = 1) -> str:
    """The figure is left out unless it has an `image_url`."""
    title = escape_markdown(output.title)
    text = join_paragraphs(
        f"{'#' * level} {title}",
        *map(format_markdown_table, output.tables),
        f"![{title}]({image_url})" if output.draw and image_url else "",
        format_notes(output),
        "\n".join(map(_format_completion, output.completions)),
    )
    return f"{text}\n"


def format_notes(output: Output) -> str:
    """How to read the output, and then its conditions."""
    paragraphs = (output.remarks, output.conditions)
    return join_paragraphs(*("\n".join(map(escape_markdown, each)) for each in paragraphs))


def join_paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))


def _format_completion(completion: Completion) -> str:
    subject, command, tasks = completion
    fence = "`" * (command.count("`") + 1)
    code = f"{fence}{' '.join(command.splitlines())}{fence}"
    return f"- {escape_markdown(subject)}: {code} ({format_cost(tasks)})"


def format_csv(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _escape_formula(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def render_images(output: Output, extensions: Sequence[str] = ("png", "pdf")) -> dict[str, bytes]:
    """The figure in each format. Its conditions belong in its caption."""
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    assert output.draw
    images = {}
    with style.context(["default", STYLE_PATH]):
        layout = ConstrainedLayoutEngine()
        figure = Figure(layout=layout)
        output.draw(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)  # otherwise savefig draws each format twice
        for extension in extensions:
            buffer = io.BytesIO()
            metadata = {"CreationDate": None} if extension == "pdf" else {}
            figure.savefig(buffer, format=extension, metadata=metadata)
            images[extension] = buffer.getvalue()
    return images


def render_files(name: str, output: Output) -> dict[str, bytes]:
    """The content of each of the output's files, by file name."""
    texts = {"md": format_markdown(output, f"{name}.png"), "csv": format_csv(output.data)}
    texts |= {"tex": format_latex(name, output)}
    contents = {extension: text.encode() for extension, text in texts.items()}
    contents |= render_images(output) if output.draw else {}
    return {f"{name}.{extension}": content for extension, content in contents.items()}


def _escape_formula(value: object) -> object:
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def encode_png_url(image: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"

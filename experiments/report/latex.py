"""An output as LaTeX. Its tables need only booktabs. A user's text stays text."""

import functools
import itertools
import re
import textwrap
import unicodedata

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from ..studies.output import Output, format_cost
from ..studies.tables import Cell, Table

ROWS_PER_PAGE = 40
WIDE_TABLE = (  # small, and with graphicx also scaled to the line
    r"\scriptsize\setlength{\tabcolsep}{3pt}\providecommand{\resizebox}[3]{#3}",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)
ASCII_ESCAPES = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
)
# Half of pylatexenc's macros need other packages or font encodings. These characters' do not.
PORTABLE_CHARACTERS = re.compile(
    "(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų])[\u00a0-\u017f\u0391-\u03c9]"  # Latin and Greek
    "|[–—\u2018\u2019“”†‡•…‰\u2032€\u2113™←↑→↓↔⇐⇒⇔∀∂∃∇∈∉∏∑−∓∘√∝∞∧∩∫\u223c≃≈≠≡≤≥≪≫⊂⊃⊆⊇⊕⊗⊙⊥⋅]"
)


def escape_latex(text: str) -> str:
    return "".join(map(_escape_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def format_latex(name: str, output: Output) -> str:
    """The tables as `tab:<name>`, `tab:<name>-2`, ..., or else the figure as `fig:<name>`."""
    notes = [escape_latex(" ".join(output.notes))]
    notes += [
        rf"{escape_latex(subject)}: \texttt{{{escape_latex(command)}}} ({format_cost(tasks)})."
        for subject, command, tasks in output.completions
    ]
    if output.draw and not output.tables:
        title = output.title.rpartition(": ")[2]
        caption = f"{escape_latex(title[:1].upper() + title[1:])}. {notes[0]}"
        lines = [
            r"% Needs \usepackage{graphicx}.",
            r"\begin{figure}\centering",
            rf"\includegraphics[width=\linewidth,height=0.75\textheight,keepaspectratio]{{{name}.pdf}}",
            rf"\caption{{{caption}}}\label{{fig:{name}}}",
            r"\end{figure}",
        ]
        return "\n".join(lines) + "\n"
    pages = [
        table._replace(rows=rows)
        for table in output.tables
        for rows in itertools.batched(table.rows, ROWS_PER_PAGE)
    ]
    lines = [r"% Needs \usepackage{booktabs}."]
    for number, table in enumerate(pages, start=1):
        label = f"tab:{name}-{number}" if number > 1 else f"tab:{name}"
        lines += _format_table(table, label, [] if table.is_quoted else notes)
    return "\n".join(lines if pages else [rf"{note}\par" for note in notes]) + "\n"


def _format_table(table: Table, label: str, notes: list[str]) -> list[str]:
    markers, cells = table.assign_markers(), table.list_cells()

    def format_cell(cell: Cell) -> str:
        text = escape_latex(re.sub(r"(?<!\S)-(?=\d)", "−", cell.text))
        text = rf"\textbf{{{text}}}" if cell.is_best else text
        return text + _format_marker(markers.get(cell.note, "")) + cell.suffix

    widths = [
        max(len(c.text + c.suffix) for c in column) for column in zip(*cells[1:], strict=True)
    ]
    is_wide = sum(widths) + 3 * len(widths) > 75
    header = " & ".join(map(_format_heading, table.header, widths))
    footnotes = " ".join(_format_marker(m) + escape_latex(t) for m, t in table.list_footnotes())
    footer = r"\par ".join(filter(None, [footnotes, *notes]))
    return [
        r"\begin{table}\centering",
        rf"\caption{{{escape_latex(table.caption)}}}\label{{{label}}}\smallskip",
        *(WIDE_TABLE if is_wide else [r"\small"]),
        rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
        *(r"\toprule", rf"{header} \\", r"\midrule"),
        *(" & ".join(map(format_cell, row)) + r" \\" for row in cells[1:]),
        *(r"\bottomrule", r"\end{tabular}}" if is_wide else r"\end{tabular}"),
        *(
            [rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {footer}}}"]
            if footer
            else []
        ),
        r"\end{table}",
    ]


def _format_marker(marker: str) -> str:
    return rf"\textsuperscript{{{marker}}}" if marker else ""


def _format_heading(text: str, column_width: int) -> str:
    """A heading that is wider than its column is wrapped."""
    lines = textwrap.wrap(text, max(column_width, 12), break_long_words=False)
    stacked = r"\\".join(map(escape_latex, lines))
    return (
        rf"\begin{{tabular}}[b]{{@{{}}l@{{}}}}{stacked}\end{{tabular}}"
        if len(lines) > 1
        else stacked
    )


@functools.cache
def _escape_character(character: str) -> str:
    """A character that plain pdfLaTeX cannot typeset becomes its code point."""
    if character.isascii() and character.isprintable():
        return ASCII_ESCAPES.get(character, character)
    macro = get_builtin_uni2latex_dict().get(ord(character))
    if macro is None or not PORTABLE_CHARACTERS.match(character):
        return f"{{[}}U+{ord(character):04X}]"
    return f"{{{macro}}}"

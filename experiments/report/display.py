"""Showing an output in a notebook."""

from dataclasses import dataclass

from ..studies.output import Output
from .formats import format_markdown, render_images


@dataclass(frozen=True, repr=False)
class DisplayedOutput:
    """A study's output, which a notebook displays as its title, figure, tables and notes."""

    name: str
    output: Output

    def __repr__(self) -> str:
        return format_markdown(self.output, level=3)

    def _ipython_display_(self) -> None:
        from IPython.display import display_markdown, display_png

        heading, _, text = repr(self).partition("\n")
        display_markdown(heading, raw=True)  # type: ignore[no-untyped-call]
        if self.output.draw:
            display_png(render_images(self.output, ["png"])["png"], raw=True)  # type: ignore[no-untyped-call]
        display_markdown(text, raw=True)  # type: ignore[no-untyped-call]

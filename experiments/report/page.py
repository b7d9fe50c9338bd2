"""The report as one self-contained web page."""

import re
from collections.abc import Mapping
from pathlib import Path

from markdown_it import MarkdownIt

from .document import TITLE, format_anchor
from .formats import encode_png_url


def format_html(markdown: str, files: Mapping[str, bytes]) -> str:
    """`files` has the images by file name. Headings get the anchors that GitHub gives them."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = parser.parse(markdown)
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            token.attrSet("id", format_anchor(tokens[index + 1].content))
    body = parser.renderer.render(tokens, parser.options, {})
    body = re.sub(r'(?<=<img src=")\w+\.png', lambda match: encode_png_url(files[match[0]]), body)
    body = re.sub(r"(?<=\d) (±|to) (?=[-+\d])(?=[^<]*</(td|strong)>)", "\xa0\\1\xa0", body)
    style = Path(__file__).with_name("page.css").read_text()
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{TITLE}</title>\n<style>\n{style}</style>\n{body}</html>\n"
    )

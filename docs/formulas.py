"""A MkDocs hook that sets `math` blocks as MathML, so that the manual needs no script for them."""

import re

from latex2mathml.converter import convert

BLOCK = re.compile(r"^```math\n(.*?)^```", re.DOTALL | re.MULTILINE)


def on_page_markdown(markdown: str, **_: object) -> str:
    def typeset(block: re.Match[str]) -> str:
        formula = convert(" ".join(block[1].split()), display="block")
        return f'<div style="overflow-x: auto; padding: 0.4em 0; font-size: 115%">{formula}</div>'

    return BLOCK.sub(typeset, markdown)

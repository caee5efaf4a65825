"""The README and the docs, as a Markdown parser reads them."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    file_name: str | None  # one of its language, in code marks, in the paragraph before it

    @property
    def commands(self):
        """The arguments of each `vh-toolkit` command, as a shell would split them."""
        lines = re.findall(r"(?m)(?:^|&& |/bin/)vh-toolkit ([^&\n]*)", self.text.replace("\\\n", " "))
        return [shlex.split(line, comments=True) for line in lines]


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(page, *languages):
    found, tokens = [], _tokens(page)
    for place, token in enumerate(tokens):
        if token.type == "fence" and (not languages or token.info in languages):
            suffix = {"python": "py"}.get(token.info, token.info)
            names = re.findall(rf"`([\w-]+\.{suffix})`", tokens[place - 2].content)
            found.append(Block(token.info, token.content, names[-1] if names else None))
    return found


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    targets = (token.attrGet("href") or token.attrGet("src") for token in _inline(page))
    return [target for target in targets if target]


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

"""The manual's pages, as their fenced blocks, commands, headings and links."""

import re
import shlex
from dataclasses import dataclass

from Testing.figures import ROOT

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
_FENCE = re.compile(r"^```(\w*) *(.*?)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    mark: str
    """`output` for lines that the commands above print, or `title="NAME"` for a file that the reader saves."""
    text: str

    @property
    def file_name(self):
        return self.mark.removeprefix("title=").strip('"') if self.mark.startswith("title=") else None

    @property
    def commands(self):
        """The words after `doseready`, in each line that runs it."""
        lines = [shlex.split(line, comments=True) for line in self.text.splitlines()] if self.language == "sh" else []
        return [words[words.index("doseready") + 1 :] for words in lines if "doseready" in words]


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_in(page):
    return [Block(*parts) for parts in _FENCE.findall(text_of(page))]


def commands_in(page):
    return [words for block in blocks_in(page) for words in block.commands]


def prose_of(page):
    return _FENCE.sub("", text_of(page))


def links_in(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]


def anchors_in(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def shapes_of(text):
    """Its lines without their numbers and the widths of their columns."""
    return {" ".join(re.sub(r"[-+]?\d+(\.\d+)?", "#", line).split()) for line in text.splitlines()}

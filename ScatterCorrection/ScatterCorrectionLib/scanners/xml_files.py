"""XML as scanners write it: with or without a namespace, in any letter case, and with a decimal point or comma."""

import functools
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import number_in

LARGEST_XML_BYTES = 20_000_000


@dataclass(frozen=True)
class Element:
    path: Path
    node: ElementTree.Element

    @property
    def name(self) -> str:
        """In lower case."""
        return _plain(self.node.tag)

    def children(self) -> list["Element"]:
        return [Element(self.path, node) for node in self.node]

    def all(self, *names: str) -> list["Element"]:
        """At any depth, itself included."""
        wanted = set(map(_plain, names))
        return [Element(self.path, node) for node in self.node.iter() if _plain(node.tag) in wanted]

    def text(self, *names: str) -> str:
        return next(((element.node.text or "").strip() for element in self.all(*names)), "")

    def optional_number(self, *names: str) -> float | None:
        if not (text := self.text(*names)):
            return None
        if (number := number_in(text)) is not None:
            return number
        raise InputError(f'"{self.path}" gives {names[0]} as {text[:30]!r}, which is no number. Export it again.')

    def number(self, *names: str) -> float:
        if (number := self.optional_number(*names)) is None:
            raise InputError(f'"{self.path}" lacks a value for {names[0]}. Export it again.')
        return number


@functools.lru_cache
def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def read_xml(path: Path) -> Element:
    if path.stat().st_size > LARGEST_XML_BYTES:
        raise InputError(f'"{path}" is larger than {LARGEST_XML_BYTES / 1e6:g} MB. Check that it is the right file.')
    try:
        return Element(path, ElementTree.fromstring(path.read_bytes().strip(b" \t\r\n")))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f'"{path}" is truncated, or is not XML ({error}). Copy or export it again.') from error

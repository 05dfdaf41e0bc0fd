"""The JSON file that describes a treatment machine, of either radiation."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import new_output
from DoseReadyLib.text_tables import read_text

FORMAT_VERSION = 1
LONGEST_NAME = 64


def is_machine_file(path: Path) -> bool:
    """Whether it is JSON, rather than a clinic's own table."""
    return read_text(path, "Machine file").lstrip().startswith("{")


def read_machine_file(path: Path, radiation: str) -> tuple[str, dict[str, Any]]:
    """The machine's name, and every entry but the format version, the radiation and the name."""
    text = read_text(path, "Machine file")
    try:
        contents = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'Machine file "{path}" is not valid JSON ({error}). Give a {radiation} machine\'s file.'
        ) from error
    with interpreting(path):
        if not isinstance(contents, dict):
            raise ValueError("it holds no JSON object")
        if (version := contents.pop("format_version")) != FORMAT_VERSION:
            raise InputError(
                f'Machine file "{path}" has format version {version}, and this DoseReady reads {FORMAT_VERSION}. '
                "Update DoseReady."
            )
        if (found := contents.pop("radiation")) != radiation:
            raise InputError(
                f'Machine file "{path}" describes a {found} machine. Give a {radiation} machine for this plan.'
            )
        name = " ".join(stated.split()) if isinstance(stated := contents.pop("name"), str) else ""
        if not (name.isprintable() and 0 < len(name) <= LONGEST_NAME):
            raise ValueError(f'"name" must be one line of up to {LONGEST_NAME} characters')
    return name, contents


def write_machine_file(
    path: Path, radiation: str, name: str, contents: Mapping[str, Any], overwrite: bool = False
) -> None:
    whole = {"format_version": FORMAT_VERSION, "radiation": radiation, "name": name, **contents}
    with new_output(path, overwrite) as draft:
        draft.write_text(json.dumps(whole, indent=1, allow_nan=False) + "\n", encoding="utf-8")


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Turns a missing entry, a wrong type or a ValueError into a refusal that names the file."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f'Machine file "{path}" lacks the entry "{error.args[0]}". Add it.') from error
    except (TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        raise InputError(f'Machine file "{path}" cannot be used: {error}. Correct it.') from error


def require_within(what: str, value: Any, lowest: float, highest: float) -> None:
    """Raises ValueError, for `interpreting`."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and lowest <= value <= highest):
        raise ValueError(f"{what} is {value!r:.40}, and must be a number from {lowest:g} to {highest:g}")


def require_known(entries: Mapping[str, Any], known: Iterable[str]) -> None:
    """A misspelt entry must not fall back on a default. Raises ValueError, for `interpreting`."""
    if unknown := sorted(set(entries) - (names := set(known))):
        raise ValueError(f'"{unknown[0]:.40}" is not one of the entries {", ".join(sorted(names))}')


def built(kind: Any, entries: dict[str, Any], required: tuple[str, ...] = ()) -> Any:
    """The dataclass whose fields the entries are. Raises KeyError or ValueError, for `interpreting`."""
    require_known(entries, [field.name for field in fields(kind)])
    for field in fields(kind):
        if (field.default is MISSING or field.name in required) and field.name not in entries:
            raise KeyError(field.name)
    return kind(**{name: _frozen(value) for name, value in entries.items()})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f'"{key:.40}" is given twice')
        entries[key] = value
    return entries

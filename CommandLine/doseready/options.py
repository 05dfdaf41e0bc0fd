"""Command-line options made from settings dataclasses."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from DoseReadyLib.settings import Description, Settings

SettingsType = TypeVar("SettingsType", bound=Settings)


def add_output(parser: argparse.ArgumentParser, metavar: str, help: str, required: bool = True) -> None:
    parser.add_argument("--out", type=Path, required=required, metavar=metavar, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def add_settings(parser: argparse.ArgumentParser, *settings_types: type[Settings]) -> None:
    basic, advanced = parser.add_argument_group("settings"), parser.add_argument_group("advanced settings")
    for description in (d for settings_type in settings_types for d in settings_type.describe()):
        group = advanced if description.advanced else basic
        group.add_argument(f"--{description.option}", dest=description.name, **_option_details(description))


def settings_from(arguments: argparse.Namespace, settings_type: type[SettingsType]) -> SettingsType:
    return settings_type.from_values({d.name: getattr(arguments, d.name) for d in settings_type.describe()})


def _option_details(description: Description) -> dict[str, Any]:
    default = ",".join(map(str, description.default or ())) if description.is_tuple else description.default
    help = description.help if default in (None, "") else f"{description.help} Default: {default}."
    details = {"default": description.default, "help": help.replace("%", "%%")}
    if description.kind is bool:
        return details | {"action": argparse.BooleanOptionalAction}
    metavar = "|".join(description.choices) or {float: "NUMBER", int: "N"}.get(description.kind, "TEXT")
    if description.lines:
        return details | {"action": _AddLine, "metavar": metavar}
    if description.is_tuple:
        return details | {"type": _comma_separated(description.kind), "metavar": f"{metavar}[,...]"}
    return details | {"type": description.kind, "metavar": metavar}


class _AddLine(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, f"{getattr(namespace, self.dest)}\n{values}".lstrip("\n"))


def _comma_separated(kind: type) -> Callable[[str], tuple[Any, ...]]:
    def comma_separated(text: str) -> tuple[Any, ...]:
        try:
            return tuple(kind(item.strip()) for item in text.split(","))
        except ValueError:
            numbers = "whole numbers" if kind is int else "numbers"
            raise argparse.ArgumentTypeError(f'"{text.strip()}" is not {numbers} with commas between them') from None

    return comma_separated

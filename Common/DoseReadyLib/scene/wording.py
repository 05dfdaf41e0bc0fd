"""The libraries' messages name the command line's options. In Slicer they name the setting or the job instead."""

import re
from collections.abc import Iterator

from DoseReadyLib.settings import Description, Settings

_PHRASES = {
    r"`doseready align [^`]*`": 'the job "Align a CT to its MR"',
    r'"doseready train"': 'the job "Train a model"',
    r'"doseready train-scatter"': 'the job "Train ScatterNet"',
    r"(?<=[Uu]se )`doseready evaluate`": 'the job "Evaluate a CT for dose"',
    r"`doseready evaluate-4d`": 'the job "Evaluate a 4D CT"',
    r"pass --overwrite": "in the console pass overwrite=True",
    r"(?<!line's )\bconvert with --": "the command line's convert with --",
}
# Quoted text is the user's own, and `convert` has no counterpart in Slicer.
_OPTION = re.compile(
    r'(?P<kept>"[^"]*"|`[^`]*`|convert with --[\w-]+)'
    r"|(?:(?P<verb>\b[Pp]ass|\b[Tt]ry) |(?<![^\s(]))--(?P<off>no-)?(?P<option>[a-z][a-z-]*)(?P<next> [\w.]*\w)?"
)


def in_slicers_terms(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return _OPTION.sub(_reworded, message)


def _reworded(match: re.Match[str]) -> str:
    if match["kept"]:
        return match["kept"]
    described = [one for one in _descriptions(Settings) if one.option == match["option"]]
    name, following = described[0].name if described else match["option"].replace("-", "_"), match["next"] or ""
    if match["off"] or (match["verb"] and any(one.kind is bool for one in described)):
        value = "off" if match["off"] else "on"
    elif following[1:2].isdigit() or any(following[1:] in one.choices for one in described):
        value, following = following[1:], ""
    else:
        verb = f"{match['verb']} " if match["verb"] else ""
        return f'{verb}the {"setting" if described else "input"} "{name}"{following}'
    if not match["verb"]:
        return f'"{name}" set to {value}{following}'
    return f'{"Set" if match["verb"].istitle() else "set"} "{name}" to {value}{following}'


def _descriptions(base: type[Settings]) -> Iterator[Description]:
    """Those of every settings class that is loaded, which a job's own always are."""
    for kind in base.__subclasses__():
        yield from kind.describe()
        yield from _descriptions(kind)

"""The file of a trained model of any kind: its version, and the refusal of a damaged, foreign or newer one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from DoseReadyLib import __version__
from DoseReadyLib.array_files import FAULTS, Arrays, read_arrays, read_header, write_arrays
from DoseReadyLib.errors import InputError

Model = TypeVar("Model")


@dataclass(frozen=True)
class ModelFormat:
    key: str
    version: int
    name: str
    """How a message calls such a model."""
    command: str
    """The one that makes it."""

    def save(self, path: Path | str, summary: Mapping[str, Any], arrays: Arrays, overwrite: bool) -> None:
        header = {"format_version": self.version, "written_by": __version__, **summary}
        write_arrays(Path(path), arrays, self.key, header, overwrite)

    def load(self, path: Path | str, build: Callable[[dict[str, Any], Arrays], Model | None]) -> Model:
        """`build` raises one of the `FAULTS` for an unsound model, and gives None for one of an unknown method."""
        if not Path(path).is_file():
            raise InputError(f'There is no model file "{path}". Make one with "doseready {self.command}".')
        try:
            is_known = read_header(Path(path), self.key)["format_version"] <= self.version
            model = build(*read_arrays(Path(path), self.key)) if is_known else None
        except FAULTS as error:
            raise InputError(
                f'"{path}" is not a {self.name} model, or is damaged or cut short. Copy it again, or make one with '
                f'"doseready {self.command}".'
            ) from error
        if model is None:
            raise InputError(
                f'Model "{path}" was made by a newer DoseReady than this one ({__version__}). Upgrade to use it.'
            )
        return model

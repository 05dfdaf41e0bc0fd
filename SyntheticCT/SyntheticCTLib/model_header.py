"""A model's method, for Slicer's own process, which has no safetensors but must know what a job will need."""

import json
from pathlib import Path

HEADER_KEY = "doseready"
LONGEST_HEADER_BYTES = 10_000_000


def method_of(path: Path) -> str:
    """Nothing if the file is not a model; loading it then says why."""
    try:
        with path.open("rb") as file:
            header = file.read(min(int.from_bytes(file.read(8), "little"), LONGEST_HEADER_BYTES))
        return str(json.loads(json.loads(header)["__metadata__"][HEADER_KEY])["method"])
    except (OSError, LookupError, TypeError, ValueError, RecursionError):
        return ""

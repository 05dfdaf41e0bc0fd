"""A file from a model hub. This is the only use of the internet."""

import os
from pathlib import Path

from DoseReadyLib.errors import InputError


def download(repository: str, revision: str | None, name: str) -> Path | None:
    """None if the repository has no such file. huggingface_hub keeps it for the next time."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # Which ones the hub's client raises depends on its version.
        if isinstance(error, errors.RemoteEntryNotFoundError):
            return None
        raise InputError(
            f'"{name}" of model "{repository}" could not be fetched ({type(error).__name__}). Check the name, the '
            "revision, your access and the connection, or download the model elsewhere and give its folder."
        ) from error

"""What users are meant to see of a failure."""


class InputError(ValueError):
    """Bad input. The message gives the thing, the cause and the way out, and is shown without a traceback."""


def explain_shortage(error: OSError | MemoryError) -> str:
    """For a failure that lies with the computer rather than with the input."""
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs, or choose larger voxels."
    place = f' ("{error.filename}")' if error.filename else ""
    return (
        f"A file could not be read or written{place}: {error.strerror or error}. Check that the disks are connected "
        "and have room, that of the temporary files too. The environment variable TMPDIR moves those."
    )

"""The `doseready` command."""

import argparse
import importlib
import io
import json
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn

from doseready.commands import COMMANDS, Outcome
from DoseReadyLib import __version__, progress
from DoseReadyLib.errors import InputError, explain_shortage

BAD_INPUT = 2
INTERRUPTED = 130
_NEGATIVE_LIST = re.compile(r"-[\d.]+,[-+\d.,e]+")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which fills a screen."""
        self.exit(BAD_INPUT, f'{self.prog}: {message}. See "{self.prog} --help".\n')


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A pipe on Windows lacks most characters, even the minus sign.
            stream.reconfigure(errors="backslashreplace")
    # argparse takes -10,4,20 for an option, unless a space comes first.
    words = [f" {w}" if _NEGATIVE_LIST.fullmatch(w) else w for w in (sys.argv[1:] if argv is None else argv)]
    arguments = _parser(words[0] if words else "").parse_args(words)
    # Most vendors' files depart from the standard somewhere, and users can do nothing about it.
    warnings.filterwarnings("ignore", module="pydicom")
    try:
        with _cancelled_by_sigterm(), _progress_bar():
            outcome = arguments.run(arguments)
        _print(_as_json(outcome) if arguments.json else _as_text(outcome))
    except InputError as error:
        print(f"doseready {arguments.command}: {error}", file=sys.stderr)
        return BAD_INPUT
    except (OSError, MemoryError) as error:
        print(f"doseready {arguments.command}: {explain_shortage(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(f"doseready {arguments.command}: cancelled.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        # Python would flush, and fail, once more on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # The reader, such as `head`, has what it wanted.
            raise


@contextmanager
def _cancelled_by_sigterm() -> Iterator[None]:
    """As by Ctrl-C. It is what `kill`, a batch system and a container's stop send."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            restore.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="doseready",
        description="Make a CT fit for dose calculation, and prove it. Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"DoseReady {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            module = importlib.import_module(f"doseready.commands.{name.replace('-', '_')}")
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print one JSON object and nothing else")
            command.set_defaults(run=module.run)
    return parser


def _as_text(outcome: Outcome) -> str:
    return "\n".join([outcome.text, *(f"Note: {note}" for note in outcome.notes)])


def _as_json(outcome: Outcome) -> str:
    return json.dumps(outcome.values | {"notes": outcome.notes}, indent=2, allow_nan=False)


@contextmanager
def _progress_bar() -> Iterator[None]:
    from tqdm import tqdm

    # The delay keeps quick jobs and early refusals free of any bar; a log file gets fewer updates than a terminal.
    with tqdm(
        total=1.0,
        file=sys.stderr,
        leave=False,
        delay=0.5 if sys.stderr.isatty() else 5.0,
        mininterval=0.1 if sys.stderr.isatty() else 2.0,
        miniters=0,
        bar_format="{percentage:3.0f}% |{bar:30}| {elapsed} {desc}",
    ) as bar:

        def show(fraction: float, label: str) -> None:
            bar.set_description_str(label, refresh=False)
            bar.n = min(max(fraction, bar.n), 1.0)  # A sum of steps can round to more than the whole.
            bar.update(0)

        with progress.listening(show):
            yield

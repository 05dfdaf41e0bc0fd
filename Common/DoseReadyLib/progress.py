"""Progress of long jobs. Calculations report to whoever listens: a terminal, a panel, or nobody."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

Listener = Callable[[float, str], None]
"""Takes the fraction of the whole job that is done, and what is being done. It may raise to cancel the job."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class _Span:
    listener: Listener
    start: float = 0.0
    width: float = 1.0
    label: str = ""


_current: ContextVar[_Span | None] = ContextVar("progress", default=None)


@contextmanager
def _within(span: _Span | None) -> Iterator[None]:
    outer = _current.get()
    _current.set(span)
    try:
        yield
    finally:
        _current.set(outer)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the progress of everything inside to `listener`."""
    with _within(_Span(listener)):
        yield


def report(fraction: float) -> None:
    """Say how much of the current stage is done."""
    if span := _current.get():
        span.listener(span.start + span.width * min(max(fraction, 0.0), 1.0), span.label)


@contextmanager
def stage(label: str, start: float, end: float) -> Iterator[None]:
    """The part of the current stage between two fractions of it. Stages nest; an empty label keeps the outer one."""
    span = _current.get()
    if span:
        span = replace(
            span, start=span.start + span.width * start, width=span.width * (end - start), label=label or span.label
        )
    with _within(span):
        report(0.0)
        yield
        report(1.0)


def unreported(done: float = 0.0) -> AbstractContextManager[None]:
    """For a step that would run the progress from 0 to 1 by itself. It stays at `done`, and can still be cancelled."""
    return stage("", done, done)


def each(items: Collection[Item], label: str = "") -> Iterator[Item]:
    """Share the current stage equally between the items."""
    for index, item in enumerate(items):
        with stage(label, index / len(items), (index + 1) / len(items)):
            yield item

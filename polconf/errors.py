"""The exceptions polconf raises. Each message names the cause, then the cure."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

MOST_SHOWN = 12


class PolconfError(Exception):
    """Base of every error that polconf raises."""


class UsageError(PolconfError, ValueError):
    """The call is wrong, whatever the rows hold."""


class DataError(PolconfError, ValueError):
    """The rows hold values for which there is no right answer."""


class SourceError(PolconfError):
    """A file or database could not be read, or an output could not be written."""


def listing(values: Sequence[object], most: int = MOST_SHOWN) -> str:
    """The first few values, quoted so that control characters and spaces show."""
    shown = [
        text if len(text := repr(value)) <= 60 else text[:57] + "..." for value in values[:most]
    ]
    return ", ".join(shown + ["..."] * (len(values) > most))


def unknown(kind: str, name: object, known: Iterable[str]) -> UsageError:
    """The error for a mistyped name, with the nearest known ones."""
    import difflib

    choices = list(known)
    folded = {choice.casefold(): choice for choice in choices}
    wanted = str(name).casefold()
    # f1_score for f1, or psi for score_psi, is too far in letters to count as close.
    shorter = [one for one in folded if f"_{one}_" in f"_{wanted}_"]
    longer = [one for one in folded if f"_{wanted}_" in f"_{one}_"]
    close = dict.fromkeys([*shorter[:3], *difflib.get_close_matches(wanted, folded), *longer[:3]])
    nearest = [folded[near] for near in close]
    cure = f"Did you mean {listing(nearest)}?" if nearest else f"Choose from {listing(choices)}."
    cure = cure.replace("....", "...")
    return UsageError(f"There is no {kind} {name!r}. {cure}")


def require_choice(kind: str, name: object, known: Iterable[str]) -> None:
    choices = list(known)
    if name not in choices:
        raise unknown(kind, name, choices)


def require_whole(name: str, value: object, low: int, high: int) -> None:
    if (
        isinstance(value, bool)
        or not hasattr(value, "__index__")
        or not low <= value.__index__() <= high
    ):
        raise UsageError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def pass_on_interrupt(error: BaseException) -> None:
    """Raises Ctrl-C as itself, where an engine has wrapped it in an error of its own."""
    if (
        isinstance(error.__cause__, KeyboardInterrupt)
        or type(error).__name__ == "InterruptException"
        or re.search(r"(?m)(Query interrupted|KeyboardInterrupt)$", str(error))
    ):
        raise KeyboardInterrupt from None


def first_line(error: BaseException) -> str:
    """An engine's complaint without its plan dump or echoed query."""
    # Py4J's own first line says only which Java method it called.
    text = re.sub(r"^An error occurred while calling \S+\n: ", "", str(error))
    return (text.strip().splitlines() or [type(error).__name__])[0]


@dataclass(frozen=True)
class Limit:
    """A size past which input is refused. docs/meanings.md lists them all."""

    most: int
    what: str
    """What is counted, such as "segments in an audit"."""
    cure: str

    def message(self, found: int | str | None = None, where: str = "") -> str:
        if found is None:
            return (
                f"There are over {self.most:,} {self.what}{where}, which is the limit. {self.cure}"
            )
        amount = f"{found:,}" if isinstance(found, int) else found
        return (
            f"There are {amount} {self.what}{where}, past the limit of {self.most:,}. {self.cure}"
        )

    def require(self, found: int) -> None:
        if found > self.most:
            raise UsageError(self.message(found))


class _CommandLine:
    """While a command runs: the options and methods that messages spell as the command line does.

    It holds for the whole process, since an engine makes some messages in threads of its own.
    """

    _names: Collection[str] = ()

    def get(self) -> Collection[str]:
        return self._names

    def set(self, names: Collection[str]) -> None:
        self._names = names


COMMAND_LINE = _CommandLine()


def option(name: str, value: object = None) -> str:
    """How a message names an option: `ci=0.95` in Python, and `--ci 0.95` on the command line."""
    if name not in COMMAND_LINE.get():
        return f"{name}={'' if value is None else repr(value)}"
    flag = f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {value!r}"


def method(name: str) -> str:
    """How a message names a method: `per_class()`, or `polconf per-class`."""
    return (
        f"`polconf {name.replace('_', '-')}`" if f"{name}()" in COMMAND_LINE.get() else f"{name}()"
    )


def run_instead() -> str:
    """How a message tells someone who asked for SQL to run the query."""
    return "Run the command without `sql`" if COMMAND_LINE.get() else "Call collect()"


def no_room(reason: str | None) -> SourceError:
    """The error for a sort that cannot spill."""
    import tempfile

    folder = tempfile.tempdir
    return SourceError(
        f"The rows to be sorted cannot be written to the temporary folder {folder!r} ({reason}). "
        f"Make room there, set TMPDIR to another folder, or give a larger {option('memory_limit')}."
    )


def task_name(name: str) -> str:
    """How a message names a kind of task: `pcf.multiclass()`, or `--multiclass`."""
    return f"--{name}" if name in COMMAND_LINE.get() else f"pcf.{name}()"

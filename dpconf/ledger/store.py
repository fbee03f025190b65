"""A ledger on disk. Lines are only ever added, under a lock, by replacing the file in one step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dpconf.errors import InputError, Problem, bad
from dpconf.files import read_bytes, write_whole
from dpconf.ledger.book import Ledger
from dpconf.ledger.records import Commitment, Record, Spending, Total, from_line, to_line

if TYPE_CHECKING:
    from dpconf.plan.model import Plan

_LARGEST = 128 << 20
#: The text that was read last, and its ledger. Only lines added since need parsing.
_latest: dict[Path, tuple[str, Ledger | None]] = {}
_RESTORE = "Restore the ledger from git or a backup. Nothing is released until it can be read."


def ledger_beside(config: Path) -> Path:
    """A link to a config shares that config's ledger."""
    return (config.resolve() if config.is_symlink() else config).with_suffix(".ledger")


def _committed_plan(commitment: Commitment, total: Total) -> "Plan":
    from dpconf.accounting.accountant import epsilon_bound
    from dpconf.config.source import Source
    from dpconf.plan.load import load_plan, require_solved

    plan = load_plan(Source(commitment.config, "the committed config"))
    require_solved(plan)
    if epsilon_bound(plan.event, total.filter.delta).refutes(total.filter.epsilon):
        raise bad("", "the committed config loses more than the ledger's total")
    return plan


def _begun(name: str, head: Ledger | None, record: Record, spent: bool) -> Ledger:
    """The ledger's head after one more record."""
    if head is None:
        if not isinstance(record, Total):
            raise bad("", "the first line does not state the ledger's total")
        return Ledger(name, record)
    match record:
        case Total() if record != head.total:
            raise bad("", "a second total differs from the first")
        case Commitment() if not (head.committed and head.committed.source.text == record.config):
            if spent or head.committed:
                raise bad("", "a config is committed after something else was")
            return replace(head, committed=_committed_plan(record, head.total))
        case Spending(job=int(job)) if not 0 <= job < len(head.jobs):
            raise bad("job", "is not one of a committed config")
    return head


def read_ledger(path: Path) -> Ledger:
    text = read_bytes(path, _LARGEST).decode("utf-8-sig", "replace")
    known, head = _latest.get(path, ("", None))
    known, head, entries = (known, head, list[Spending]()) if text.startswith(known) else ("", None, [])
    for number, line in enumerate(text[len(known) :].split("\n"), known.count("\n") + 1):
        try:
            if line.strip():
                head = _begun(str(path), head, record := from_line(line), bool(entries or (head and head.entries)))
                entries += [record] if isinstance(record, Spending) else []
        except InputError as error:
            first = error.problems[0]
            raise InputError(replace(first, fix=first.fix or _RESTORE, file=str(path), line=number)) from None
    if head is None:
        fix = "Restore it from git or a backup; or, if nothing was ever spent, delete it."
        raise InputError(Problem("the ledger is empty", fix, file=str(path)))
    ledger = head.plus(entries)
    if text.endswith("\n"):
        _latest.clear()
        _latest[path] = text, ledger
    return ledger


def append(path: Path, records: Sequence[Record]) -> None:
    """Call it under the lock."""
    old = read_bytes(path, _LARGEST) if path.exists() else b""
    content = b"".join([old, b"\n" * (old[-1:] not in b"\n"), *map(to_line, records)])
    if len(content) > _LARGEST:
        raise InputError(Problem(f"the ledger would pass {_LARGEST >> 20} MiB", file=str(path)))
    write_whole(path, content)


@contextmanager
def locked(path: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[Ledger | None]:
    """The ledger, if there is one yet, with every other writer kept out. The lock ends with its process."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(Problem("is not a file that can keep a ledger", "Name a plain file.", file=str(path)))
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        try:
            lock.acquire(timeout=1)
        except Timeout:
            waiting()
            lock.acquire()
    except OSError as error:
        fix = "The ledger's folder must be writable."
        raise InputError(Problem(f"cannot lock it: {error.strerror}", fix, file=str(path))) from error
    try:
        yield read_ledger(path) if target.exists() else None
    finally:
        lock.release()

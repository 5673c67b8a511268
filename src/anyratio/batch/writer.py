"""Naming and writing results so that nothing else is ever replaced."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from anyratio.batch import storage
from anyratio.batch.discovery import Input, Inputs
from anyratio.batch.jobs.base import JobOutput
from anyratio.batch.journal import Claim, Ledger
from anyratio.batch.storage import Stamp, StoragePath, compute_digest
from anyratio.core.errors import UsageError

_LONGEST_NAME = 255  # bytes, on nearly every file system


class Written(NamedTuple):
    name: str  # under the output folder
    digest: str
    stamp: Stamp | None


class Slot(NamedTuple):
    """One place where an outcome's files could go."""

    folder: StoragePath
    start: str  # of their names, up to the end of the stem
    owner: str

    def fill(
        self,
        outcome: JobOutput,
        is_own: Callable[[Claim], bool],
        claim: Callable[[Claim], None] | None,
        *,
        whole_record: bool = True,
    ) -> list[Written] | None:
        """Write the files, or none if a name holds anything that ``is_own`` does not accept.

        Without the whole record, an outdated companion may be from a run that ``is_own`` has
        not heard of, so then too nothing is written.
        """
        try:
            found = {
                ending: storage.compute_file_digest(self.folder / (self.start + ending))
                for ending in (*outcome.files, *outcome.outdates)
            }

            def own(ending: str) -> bool:
                return is_own(Claim(self.start + ending, self.owner, found[ending] or ""))

            if not all(found[ending] is None or own(ending) for ending in outcome.files):
                return None
            digests = {ending: compute_digest(data) for ending, data in outcome.files.items()}
            first = next(iter(digests))
            replaced = found[first] not in {None, digests[first]}
            outdated = [ending for ending in outcome.outdates if replaced and found[ending]]
            if not whole_record and not all(map(own, outdated)):
                return None
            for ending in filter(own, outdated):
                (self.folder / (self.start + ending)).unlink()
            written = []
            for ending, data in outcome.files.items():
                name = self.start + ending
                if claim:
                    claim(Claim(name, self.owner, digests[ending]))
                # An unchanged file keeps its date, so that nothing downstream copies it again.
                changed, taken = found[ending] != digests[ending], found[ending] is not None
                if changed and not storage.write(self.folder / name, data, replace=taken):
                    return None  # another input's result took the name meanwhile
                written.append(Written(name, digests[ending], storage.stamp(self.folder / name)))
        except OSError as error:
            raise storage.cannot_write(self.folder, error) from error
        return written


def owner(source: str, label: str) -> str:
    return compute_digest(os.fsencode(f"{source}\0{label}"))


def name_start(item: Input, outcome: JobOutput, number: int = 1) -> str:
    stem, tail = item.path.stem, f"-{number}" if number > 1 else ""
    after = max((ending.partition("/")[0] for ending in outcome.files), key=len)
    room = _LONGEST_NAME - len(os.fsencode(outcome.prefix.rpartition("/")[2] + tail + after))
    if len(encoded := os.fsencode(stem)) > room:
        stem = f"{encoded[: room - 9].decode(errors='ignore')}~{compute_digest(encoded)[:8]}"
    return "/".join([*item.subfolder.parts, outcome.prefix + stem + tail])


def already_written(item: Input, outcome: JobOutput, siblings: Iterable[Written]) -> list[Written]:
    """The outcome's files, if another target of its photo gave the same names and bytes."""
    if not outcome.files:
        return []
    start, known = name_start(item, outcome), {file[:2]: file for file in siblings}
    wanted = [(start + ending, compute_digest(data)) for ending, data in outcome.files.items()]
    return [known[key] for key in wanted] if all(key in known for key in wanted) else []


class OutputFolder:
    def __init__(self, folder: StoragePath, inputs: Inputs) -> None:
        if storage.stamp(folder) if isinstance(folder, Path) else False:
            raise UsageError(f"{folder}: the output must be a folder, and this is a file")
        self.folder, self.ledger = folder, Ledger(folder)
        self._inputs = inputs
        self._last_numbers: dict[tuple[str, ...], int] = {}  # of names that have clashed
        self._route_to = lru_cache(64)(self._route)

    def _route(self, folder: str) -> str:
        source = Path(folder).resolve()
        if isinstance(self.folder, Path) and source.anchor == (out := self.folder.resolve()).anchor:
            source = Path(os.path.relpath(source, out))
        return "" if source == Path() else f"{source.as_posix()}/"

    def source(self, item: Input) -> str:
        """An input's identity: the way to it from here, which survives moving both.

        The record may be published with the folder, so it holds only digests of this.
        """
        if item.alias:  # one piped photo must not replace the results of another
            return f"\0{storage.compute_file_digest(item.path)}"
        if not isinstance(item.path, Path):
            return str(item.path)
        folder, name = os.path.split(item.path)
        return self._route_to(folder) + name

    def write(self, item: Input, outcome: JobOutput) -> list[Written]:
        """If a name belongs to anything but this same result, the stem gets a number."""
        mine, plain = owner(self.source(item), outcome.label), name_start(item, outcome)
        for number in self._numbers(item, outcome, mine):
            slot = Slot(self.folder, name_start(item, outcome, number), mine)
            wanted = {slot.start + ending: data for ending, data in outcome.files.items()}

            def is_own(found: Claim, wanted: dict[str, bytes] = wanted) -> bool:
                claims = self.ledger.claims(found.name)
                # A run can die before its record does reach a bucket, or a cluster's driver.
                unrecorded = (
                    found.name in wanted
                    and found.digest == compute_digest(wanted[found.name])
                    and all(claim.owner == mine for claim in claims)
                )
                own = found in claims or unrecorded
                return own and not self._inputs.include(self.folder / found.name)

            if written := slot.fill(outcome, is_own, self.ledger.claim):
                if number > 1:
                    self._last_numbers[plain, *outcome.files] = number
                return written
        raise AssertionError("the numbers never run out")

    def _numbers(self, item: Input, outcome: JobOutput, mine: str) -> Iterator[int]:
        """A result keeps the number that it has. No new number takes another input's stem."""
        plain = name_start(item, outcome)
        for claim in reversed(self.ledger.claims(mine)):
            match = re.match(rf"{re.escape(plain)}(?:-(\d+))?", claim.name)
            if match and claim.name[match.end() :] in outcome.files and self._holds(claim):
                yield int(match[1] or 1)
        yield 1
        for number in itertools.count(self._last_numbers.get((plain, *outcome.files), 1) + 1):
            if not self._inputs.has_stem(item.subfolder, f"{item.path.stem}-{number}"):
                yield number

    def _holds(self, claim: Claim) -> bool:
        return storage.compute_file_digest(self.folder / claim.name) == claim.digest

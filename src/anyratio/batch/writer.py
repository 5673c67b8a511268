"""Names and writes results, replacing only files that the same source wrote."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from anyratio.batch import storage
from anyratio.batch.discovery import Input, InputSet
from anyratio.batch.jobs.base import JobOutput
from anyratio.batch.journal import FileRecord, Journal, OwnedFile, OwnershipRecord
from anyratio.batch.storage import StoragePath, compute_digest
from anyratio.core.errors import UsageError

_MAX_NAME_BYTES = 255  # on nearly every file system


def compute_owner(identity: str, label: str) -> str:
    """Return the digest that stands for `identity` and `label` in the journal."""
    return compute_digest(os.fsencode(f"{identity}\0{label}"))


class Ownership(NamedTuple):
    """The evidence that existing files belong to one source."""

    identity: str  # recorded, as a digest, with each file that is written
    files: tuple[OwnedFile, ...] = ()  # from the source's record, so they survive moves and edits
    route: str = ""  # the identity in version 1 journals
    has_version_1_record: bool = False

    def has_file(self, label: str, name: str, digest: str) -> bool:
        return any(file[1:] == (label, name, digest) for file in self.files)


def format_stem(item: Input, output: JobOutput, number: int = 1) -> str:
    """Return the output's path below the output directory, up to the end of the numbered stem."""
    stem, counter = item.path.stem, f"-{number}" if number > 1 else ""
    suffix = max((suffix.partition("/")[0] for suffix in output.files), key=len)
    affixes = output.prefix.rpartition("/")[2] + counter + suffix
    max_bytes = _MAX_NAME_BYTES - len(os.fsencode(affixes))
    if len(encoded := os.fsencode(stem)) > max_bytes:
        stem = f"{encoded[: max_bytes - 9].decode(errors='ignore')}~{compute_digest(encoded)[:8]}"
    return "/".join([*item.subdirectory.parts, output.prefix + stem + counter])


def write_output(
    directory: StoragePath,
    stem: str,
    output: JobOutput,
    is_owned: Callable[[str, str], bool],
    before_write: Callable[[str, str], None],
    *,
    is_ownership_complete: bool = True,
) -> list[FileRecord] | None:
    """Write an output's files as `directory / (stem + suffix)`.

    Args:
        directory: The output directory.
        stem: From `format_stem`.
        output: The files to write.
        is_owned: Given an existing file's name and digest, whether it may be replaced.
        before_write: Called with each new file's name and digest.
        is_ownership_complete: False if `is_owned` may reject files that the source does own.

    Returns:
        The files, or None if a name is taken.

    Raises:
        OutputError: A file cannot be written.
    """
    files = {stem + suffix: data for suffix, data in output.files.items()}
    digests = {name: storage.compute_content_digest(data) for name, data in files.items()}

    def find_existing(names: Iterable[str]) -> dict[str, str]:
        pairs = ((name, storage.compute_file_digest(directory / name)) for name in names)
        return {name: digest for name, digest in pairs if digest is not None}

    try:
        existing, first_name = find_existing(files), next(iter(files))
        if not all(itertools.starmap(is_owned, existing.items())):
            return None
        if existing.get(first_name) not in {None, digests[first_name]}:
            invalid = find_existing(stem + suffix for suffix in output.invalidates)
            owned_names = [name for name, digest in invalid.items() if is_owned(name, digest)]
            if len(owned_names) < len(invalid) and not is_ownership_complete:
                return None
            for name in owned_names:
                (directory / name).unlink()
        records = []
        for name, data in files.items():
            before_write(name, digests[name])
            # An identical file keeps its mtime, so that nothing downstream copies it again.
            if existing.get(name) != digests[name] and not storage.write_file(
                directory / name, data, replace=name in existing
            ):
                return None  # a concurrent task took the name
            records.append(FileRecord(name, digests[name], storage.get_stamp(directory / name)))
    except OSError as error:
        raise storage.make_write_error(directory, error) from error
    return records


class OutputDirectory:
    """Resolves name collisions against the journal. Only the driver has one."""

    def __init__(self, path: StoragePath, inputs: InputSet) -> None:
        if isinstance(path, Path) and storage.get_stamp(path):
            raise UsageError(f"{path}: the output must be a directory, and this is a file")
        self.path, self.journal, self.inputs = path, Journal(path), inputs
        self._prefix = str(path / "x")[:-1]
        self._last_numbers: dict[tuple[str, ...], int] = {}  # of names that have collided
        self._get_directory_route = lru_cache(64)(self._compute_directory_route)

    def format_path(self, name: str) -> str:
        """Return `str(self.path / name)` without the cost of constructing a `Path`."""
        return self._prefix + (name.replace("/", os.sep) if isinstance(self.path, Path) else name)

    def _compute_directory_route(self, directory: str) -> str:
        source = Path(directory).resolve()
        if isinstance(self.path, Path) and source.anchor == (base := self.path.resolve()).anchor:
            source = Path(os.path.relpath(source, base))
        return "" if source == Path() else f"{source.as_posix()}/"

    def compute_route(self, item: Input) -> str:
        """Return the path from this directory to `item`; for a pipe, its content digest."""
        if item.pipe_name:
            return f"\0{storage.compute_file_digest(item.path)}"
        if not isinstance(item.path, Path):
            return str(item.path)
        directory, name = os.path.split(item.path)
        return self._get_directory_route(directory) + name

    def record_ownership(self, ownership: Ownership, label: str, name: str, digest: str) -> None:
        owner = compute_owner(ownership.identity, label)
        self.journal.append_ownership(OwnershipRecord(name, owner, digest))

    def write(
        self,
        item: Input,
        output: JobOutput,
        ownership: Ownership,
        siblings: Iterable[FileRecord] = (),
    ) -> list[FileRecord]:
        """Write `output` under the first stem that is free or owned, numbering it if necessary.

        If `siblings`, the source's other files, have the same names and content, they are shared.
        """
        label, siblings = output.label, list(siblings)
        owner, route_owner = (
            compute_owner(x, label) for x in (ownership.identity, ownership.route)
        )
        owners = {owner, route_owner} if ownership.has_version_1_record else {owner}
        digests = {
            suffix: storage.compute_content_digest(data) for suffix, data in output.files.items()
        }
        new_files: set[tuple[str, str]] = set()

        def is_owned(name: str, digest: str) -> bool:
            recorded = {x.owner for x in self.journal.find_ownership(name) if x.digest == digest}
            # An identical file without a record is from a run that was killed before its journal
            # reached S3 or the cluster's driver.
            is_adoptable = recorded <= {route_owner} or any(x.name == name for x in siblings)
            is_ours = (
                bool(recorded & owners)
                or ownership.has_file(label, name, digest)
                or (is_adoptable and (name, digest) in new_files)
            )
            return is_ours and not self.inputs.has_file(self.path / name)

        def record(name: str, digest: str) -> None:
            self.record_ownership(ownership, label, name, digest)

        previous_files = [(x.name, x.digest) for x in ownership.files if x.label == label]
        previous_files += [
            (x.name, x.digest) for o in owners for x in self.journal.find_ownership(o)
        ]
        previous_files += [x[:2] for x in siblings if x.digest in digests.values()]
        for number in self._generate_numbers(item, output, previous_files):
            stem = format_stem(item, output, number)
            new_files = {(stem + suffix, digest) for suffix, digest in digests.items()}
            if files := write_output(self.path, stem, output, is_owned, record):
                return files
        raise AssertionError("_generate_numbers is infinite")

    def _generate_numbers(
        self, item: Input, output: JobOutput, previous_files: list[tuple[str, str]]
    ) -> Iterator[int]:
        """Yield the output's current number, then 1, then numbers that are no input's stem."""
        stem = format_stem(item, output)
        for name, digest in dict.fromkeys(previous_files):
            match = re.match(rf"{re.escape(stem)}(?:-(\d+))?", name)
            if match and name[match.end() :] in output.files and self.has_file(name, digest):
                yield int(match[1] or 1)
        yield 1
        key = stem, *output.files
        for number in itertools.count(self._last_numbers.get(key, 1) + 1):
            if not self.inputs.has_stem(item.subdirectory, f"{item.path.stem}-{number}"):
                self._last_numbers[key] = number
                yield number

    def has_file(self, name: str, digest: str) -> bool:
        return storage.compute_file_digest(self.path / name) == digest

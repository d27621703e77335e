"""A folder that holds one run, in which no file is replaced unless we wrote it.

A run writes into a hidden folder of its own, and its files are then moved in. Each move is
recorded first, so the next claim finishes one that was cut short.
"""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from remove_diffusers import __version__
from remove_diffusers.errors import InputError
from remove_diffusers.files import (
    SCRATCH_PREFIX,
    PathLike,
    atomic_path,
    is_one_of,
    refuse_overwrite,
)
from remove_diffusers.results.fingerprints import digest, fingerprint
from remove_diffusers.results.record import RECORD, RUN, SCORES, Record, read_record

REPORT, REPORT_VERSION = "report.json", 1
# A run of these commands remakes everything that a run of the named one holds.
_ALSO_REPLACES = {"generate": "conditions", "demo": "conditions"}


@contextmanager
def claim(
    folder: PathLike,
    command: str,
    names: Sequence[str],
    settings: Any = None,
    inputs: Iterable[object] = (),
    exclusive: bool = False,
) -> Iterator["Results"]:
    """Hold `folder` for one run, or raise before anything in it changes.

    Args:
        names: The files that the run may write. A name with * stands for all that match it.
        settings: All that decides its results. A run with the same ones resumes; None never does.
        inputs: What it reads. Files among them are neither replaced nor removed.
        exclusive: The run also writes in subfolders, so a folder with other files is refused.
    """
    folder, inputs = Path(folder), list(inputs)
    names = [match for name in names for match in _matching(folder, name)]
    refuse_overwrite([folder / name for name in names], inputs)
    state = folder / (SCORES if command == "evaluate" else RUN)
    state.mkdir(parents=True, exist_ok=True)
    lock = FileLock(state / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing in {folder}; use another folder") from None
    run = secrets.token_hex(12) if settings is None else fingerprint(__version__, settings)
    try:
        results = Results(state, Record(command=command, run=run), inputs)
        results.check(names, exclusive)
        yield results
    finally:
        lock.release()
        if not any(path.is_file() and path.name != "lock" for path in state.rglob("*")):
            shutil.rmtree(state, ignore_errors=True)


def is_mid_run(folder: Path) -> bool:
    """Whether `folder` holds files of a run that has not finished."""
    record = read_record(folder, RUN) if (folder / RUN / RECORD).exists() else None
    return record is not None and (not record.finished or record.replacing is not None)


class Results:
    """Write files to `staging`, `publish` them as steps end, and `finish`. Get one from `claim`."""

    def __init__(self, state: Path, run: Record, inputs: list[object]) -> None:
        self.folder, self._state, self._run, self._inputs = state.parent, state, run, inputs
        self.staging, self.steps = (state / run.run / name for name in ("files", "steps"))
        self._record = read_record(self.folder, state.name)
        if self._record and self._record.replacing is not None:
            self._move_in(self._record)

    @property
    def finished(self) -> bool:
        """Whether the folder holds this very run, whole."""
        record = self._record
        same = record is not None and record.finished and record.run == self._run.run
        return same and all(path.exists() for path in self.paths)

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in (self._record.files if self._record else ())]

    def may_replace(self, name: str) -> bool:
        """Whether nothing has this name, or a file that is as we wrote it."""
        ours = self._record.files.get(name) if self._record else None
        path = self.folder / name
        return not (path.exists() or path.is_symlink()) or (bool(ours) and digest(path) == ours)

    def check(self, names: Sequence[str], exclusive: bool) -> None:
        command, held = self._run.command, self._record
        if held and held.command not in (command, _ALSO_REPLACES.get(command)):
            raise InputError(f"{self.folder} holds a run of `{held.command}`; use another folder")
        if exclusive and not held and any(path.is_file() for path in _visible(self.folder)):
            raise InputError(f"{self.folder} holds other files; use a new folder")
        if not self.finished:
            self.refuse_to_replace(names)
        for parent in (self.folder, self._state):
            for scratch in parent.glob(f"{SCRATCH_PREFIX}*"):
                shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(self.staging, ignore_errors=True)
        if exclusive:
            self._write(held or self._run)

    def publish(self) -> None:
        """Move the staged files in now, unless a finished run is there: that waits for `finish`."""
        if not (self._record and self._record.finished):
            self._commit(finished=False)

    def finish(self, report: dict[str, Any] | None = None, drop: Sequence[str] = ()) -> list[Path]:
        """Make the folder hold this run's files, less those in `drop`, and return their paths."""
        if report is not None:
            files = [name for name in self._files(drop) if name != REPORT]
            head = {"format_version": REPORT_VERSION, "fingerprint": self._run.run, "files": files}
            text = json.dumps(head | report, indent=2)
            with atomic_path(self.staging / REPORT) as partial:
                partial.write_text(text + "\n", encoding="utf-8")
        self._commit(finished=True, drop=drop)
        for leftover in self._state.glob("*/"):
            shutil.rmtree(leftover, ignore_errors=True)
        return self.paths

    def _files(self, drop: Sequence[str]) -> dict[str, str | None]:
        """The digest of each file of this run: published, staged, or read from the folder."""
        staged = {path.name: digest(path) for path in sorted(self.staging.glob("[!.]*"))}
        self.refuse_to_replace(list(staged))
        held = self._record or self._run
        kept = {
            name: value
            for name, value in held.files.items()
            if held.run == self._run.run or is_one_of(self.folder / name, self._inputs)
        }
        return {name: value for name, value in (kept | staged).items() if name not in drop}

    def _commit(self, finished: bool, drop: Sequence[str] = ()) -> None:
        before = self._record.files if self._record else {}
        changes = {"finished": finished, "files": self._files(drop), "replacing": before}
        self._write(record := self._run.model_copy(update=changes))
        try:
            self._move_in(record)
        except KeyboardInterrupt:  # It takes no time, and the folder would show parts of two runs.
            self._move_in(record)
            raise

    def _move_in(self, record: Record) -> None:
        """Safe to repeat. The report leaves first and arrives last, as it marks a whole run."""
        staging, before = self._state / record.run / "files", record.replacing or {}
        arriving = [name for name in record.files if (staging / name).exists()]
        leaving = [REPORT] * (REPORT in arriving) + [n for n in before if n not in record.files]
        for name in leaving:
            if name in before and digest(self.folder / name) == before[name]:
                (self.folder / name).unlink(missing_ok=True)
        for name in sorted(arriving, key=lambda name: name == REPORT):
            (staging / name).replace(self.folder / name)
        self._write(record.model_copy(update={"replacing": None}))

    def _write(self, record: Record) -> None:
        with atomic_path(self._state / RECORD) as partial:
            partial.write_text(record.model_dump_json(indent=1), encoding="utf-8")
        self._record = record

    def refuse_to_replace(self, names: Sequence[str]) -> None:
        for name in names:
            if not self.may_replace(name):
                raise InputError(
                    f"{self.folder / name} would be overwritten, and it is not as this package "
                    "wrote it; move it, or use another folder"
                )


def _visible(folder: Path) -> Iterator[Path]:
    return (path for entry in folder.glob("[!.]*") for path in (entry, *entry.rglob("*")))


def _matching(folder: Path, name: str) -> list[str]:
    return [path.name for path in folder.glob(name)] if "*" in name else [name]

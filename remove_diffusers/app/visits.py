"""Each visitor's inputs, jobs and results. The server keeps them, so they outlast a page."""

import logging
import threading
import time
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from remove_diffusers.app import limits
from remove_diffusers.app.previews import People
from remove_diffusers.app.relay import Update, Updates
from remove_diffusers.app.studio import Order, Studio, Take
from remove_diffusers.errors import InputError

Kind = Literal["fix", "redraw", "people"]


@dataclass(eq=False)
class Job:
    number: int  # counts this visitor's jobs from 1
    kind: Kind
    order: Order
    made: Update = field(default_factory=dict)  # all its updates; replaced whole, never changed
    started: float | None = None  # by `time.monotonic`
    cancelled: bool = False


@dataclass(eq=False)
class Visit:
    source: Path | None = None  # an upload, or the built-in clip
    form: list[Any] | None = None  # the values of its fields, to fill it in again
    person: int | None = None
    people: dict[Path, People] = field(default_factory=dict)  # by source
    jobs: list[Job] = field(default_factory=list)  # running or waiting
    results: deque[Job] = field(default_factory=lambda: deque(maxlen=limits.KEPT_RESULTS))
    take: Take | None = None
    message: tuple[str, str] = ("", "idle")  # the latest news, and "idle" or "error"
    count: int = 0


class Visits:
    """Runs everyone's jobs, one at a time and in order."""

    def __init__(self, studio: Studio, root: Path) -> None:
        self.studio, self.root = studio, root
        self.queue: list[Job] = []
        self.lock = threading.RLock()  # over the queue and every visit
        self._visits: OrderedDict[str, Visit] = OrderedDict()
        self._worker = ThreadPoolExecutor(1)

    def of(self, key: str) -> Visit:
        """The visit of the browser that holds `key`. The longest idle one makes room for it."""
        with self.lock:
            visit = self._visits.setdefault(key, Visit())
            self._visits.move_to_end(key)
            if len(self._visits) > limits.REMEMBERED_VISITORS:
                del self._visits[next(k for k, each in self._visits.items() if not each.jobs)]
            return visit

    def submit(self, visit: Visit, kind: Kind, order: Order) -> None:
        with self.lock:
            if any((j.kind, j.order) == (kind, order) and not j.cancelled for j in visit.jobs):
                return  # a second click
            if len(visit.jobs) >= limits.JOBS_A_VISITOR or len(self.queue) > limits.WAITING_JOBS:
                raise InputError("Too many jobs are waiting; try again when one has finished.")
            visit.count, visit.message = visit.count + 1, ("", "idle")
            job = Job(visit.count, kind, order)
            visit.jobs.append(job)
            self.queue.append(job)
            # ZeroGPU reads whose quota to use from the request's context.
            self._worker.submit(copy_context().run, self._run, visit, job)

    def cancel(self, visit: Visit) -> None:
        """Drop the visitor's waiting jobs, and ask their running one to stop."""
        with self.lock:
            for job in list(visit.jobs):
                job.cancelled = True
                if job.started is None:
                    self._end(visit, job, ("Cancelled.", "idle"))

    def close(self) -> None:
        """Cancel every job, and wait until the running one has stopped."""
        with self.lock:
            for visit in self._visits.values():
                self.cancel(visit)
        self._worker.shutdown()

    def _run(self, visit: Visit, job: Job) -> None:
        with self.lock:
            if job.cancelled:
                return
            job.started = start = time.monotonic()
        try:
            with closing(self._updates(visit, job)) as updates:
                for update in updates:
                    self._record(visit, job, update)
                    if job.cancelled:
                        break
        except Exception:
            logging.getLogger(__name__).exception("A job failed.")
            job.made = job.made | {"error": "The server could not finish this job."}
        if "error" in job.made:
            message = job.made["error"], "error"
        elif job.cancelled:
            kept = " What was finished is kept." if "download" in job.made else ""
            message = f"Cancelled.{kept}", "idle"
        elif job.kind == "people":
            message = "Pick a number on the picture.", "idle"
        else:
            message = f"Done in {time.monotonic() - start:.1f} s.", "idle"
        self._end(visit, job, message)

    def _updates(self, visit: Visit, job: Job) -> Updates:
        if job.kind == "redraw":
            return self.studio.redraw(job.order, self.root, visit.take)
        work = self.studio.fix if job.kind == "fix" else self.studio.find_people
        return work(job.order, self.root)

    def _record(self, visit: Visit, job: Job, update: Update) -> None:
        with self.lock:
            # Only the latest take is kept: it holds a whole scene.
            visit.take = update.get("take", visit.take)
            job.made = job.made | {name: x for name, x in update.items() if name != "take"}
            if "people" in update:
                visit.people[job.order.source] = update["people"]
            generated = "take" in update and update["take"].coarse
            if (generated or "download" in update) and job not in visit.results:
                visit.results.append(job)

    def _end(self, visit: Visit, job: Job, message: tuple[str, str]) -> None:
        with self.lock:
            visit.jobs.remove(job)
            self.queue.remove(job)
            visit.message = message

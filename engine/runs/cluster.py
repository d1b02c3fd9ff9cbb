"""A job's dates and tiles over Dask, into a store."""

import dataclasses
import functools
import logging
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import dask
import distributed
import pandas as pd
import psutil
import torch
from dask.system import CPU_COUNT

from finefield.data.input_files import InputFiles, located, open_files, open_inputs
from finefield.data.stations_alone import inputs_at, timeline_of
from finefield.data.stored import UNFINISHED
from finefield.downscaler import load_model, model_path
from finefield.errors import InputError, Option
from finefield.files import resumable
from finefield.progress import Progress, no_progress
from finefield.runs.dates import Work, run_date
from finefield.runs.identity import of_inputs, of_table
from finefield.runs.job import Job
from finefield.runs.learning import with_record
from finefield.runs.result import rows_by_step
from finefield.runs.store import Store
from finefield.settings import Preparation, check_number

LOOPBACK = "127.0.0.1"
WORKER_MEMORY = 3 << 30  # bytes; one levels off at 2.6 GiB on real air in tiles of the default size
MOST_DATES_AT_ONCE = 512  # each has a thread here that waits for its tasks
# Dask's servers always open a port for HTTP. With no routes it serves nothing.
NO_PAGES = {f"distributed.{server}.http.routes": list[str]() for server in ("scheduler", "worker")}

Opener = Callable[[], Job]  # a worker opens the job for itself, as open files cannot be sent

_jobs: dict[str, Job] = {}  # a worker's one job, and so its one model
_opening = threading.Lock()


def _rank_on_machine() -> int:
    """This worker's place among those of its machine. A local one keeps it when it restarts."""
    own = distributed.get_worker()
    workers = distributed.get_client().scheduler_info(n_workers=-1)["workers"]
    host = workers[own.address]["host"]
    names = sorted(str(worker["name"]) for worker in workers.values() if worker["host"] == host)
    return names.index(str(own.name))


def _gpus(device: str) -> int:
    """How many a machine's workers may share out."""
    return torch.cuda.device_count() if device in ("auto", "cuda") else 1


def take_own_gpu(device: str) -> None:
    """On a worker. With more workers than GPUs, they share them evenly."""
    if (count := _gpus(device)) > 1:
        torch.cuda.set_device(_rank_on_machine() % count)


def _open_job(
    model: str | Path,
    device: str,
    files: InputFiles,
    how: Preparation,
    timeline: Any,
    *options: Any,
) -> Job:
    take_own_gpu(device)
    loaded = load_model(model, device)
    variable = loaded.model.variable
    if "coarse" in files:
        return Job(loaded, open_inputs(files, variable, how), *options)
    return Job(loaded, inputs_at(timeline, how, **open_files(files, variable)), *options)


def _opener(job: Job, files: InputFiles, device: str) -> Opener:
    name = job.loaded.name
    model = Path(name).absolute() if model_path(name) == Path(name) else name
    timeline = None if job.inputs.has_coarse else timeline_of(job.inputs)
    inputs = located(files), job.inputs.preparation, timeline
    options = job.settings, job.tile, job.scores, job.points, job.record, job.only
    return functools.partial(_open_job, model, device, *inputs, *options)


def _perform(opener: Opener, identity: dict[str, str], task: Work, arguments: Any) -> Any:
    """On a worker. Bad input and failed writes are returned, or Dask would log a traceback."""
    try:
        with _opening:
            if (key := str(identity)) not in _jobs:
                _jobs.clear()
                if not (job := opener()).identity.items() <= identity.items():
                    raise InputError("A worker has other weights or another release. Match them.")
                _jobs[key] = job
            job = _jobs[key]
        return task(job, no_progress, *arguments)
    except (InputError, OSError) as error:
        return error


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Ctrl-C waits for the block's end. On POSIX it never reaches processes started in it."""
    caught = []
    with ExitStack() as stack:
        handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
        stack.callback(signal.signal, signal.SIGINT, handler)
        if os.name == "posix":
            resource_tracker.ensure_running()  # its start would unblock the signal
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield
    if caught:
        raise KeyboardInterrupt


@contextmanager
def _client(job: Job, scheduler: str | None, workers: int | None) -> Iterator[distributed.Client]:
    if scheduler is not None:
        try:
            client = distributed.Client(scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
        with client:
            yield client
        return
    room = psutil.virtual_memory().available // WORKER_MEMORY
    on_gpu = job.model.device.type == "cuda"
    most = min(_gpus(job.loaded.device_name) if on_gpu else CPU_COUNT, room)
    with dask.config.set(NO_PAGES), ExitStack() as stack:
        with _interrupts_deferred():  # or each worker would print a traceback
            cluster = distributed.LocalCluster(
                n_workers=workers or max(1, min(most, job.domain.steps * len(job.tiles))),
                threads_per_worker=1,
                host=LOOPBACK,
                security=True,  # a worker runs what it is sent, so other users must not reach it
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                memory_limit=0,  # a worker holds no data that Dask could spill
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        yield client


@dataclasses.dataclass
class _OnCluster:
    client: distributed.Client
    opener: Opener
    identity: dict[str, str]
    done: float  # dates
    counting: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def __call__(self, task: Work, arguments: Sequence[tuple[Any, ...]], share: float) -> list[Any]:
        sent = [
            self.client.submit(_perform, self.opener, self.identity, task, own, pure=False)
            for own in arguments
        ]
        results = []
        for future in sent:
            try:
                results.append(future.result())
            except distributed.KilledWorker:
                raise InputError(
                    "Workers keep dying, most likely for want of memory. Run again with fewer ",
                    Option("workers"),
                    ", or start again with a smaller ",
                    Option("tile"),
                    ".",
                ) from None
            if isinstance(results[-1], InputError | OSError):
                raise results[-1]
            with self.counting:
                self.done += share / len(sent)
        return results


def _fill(
    job: Job, store: Store, table: pd.DataFrame, workers: _OnCluster, report: Progress
) -> None:
    """Only enough dates are under way to keep the workers busy, so memory does not grow."""
    rows = rows_by_step(table, job.domain.steps)

    def run(step: int) -> None:
        scratch, write = store.work / str(step), functools.partial(store.write, step)
        store.keep(step, run_date(job, step, table.iloc[rows[step]], write, scratch, workers))
        scratch.clear()

    waiting = [step for step in reversed(range(job.domain.steps)) if not store.has(step)]
    running: set[futures.Future[None]] = set()
    pool = futures.ThreadPoolExecutor(MOST_DATES_AT_ONCE)
    try:
        while waiting or running:
            slots = sum(workers.client.nthreads().values())
            while waiting and len(running) <= math.ceil(2 * slots / len(job.tiles)):
                running.add(pool.submit(run, waiting.pop()))
            ended, running = futures.wait(running, 0.5, futures.FIRST_COMPLETED)
            for date in ended:
                date.result()
            report(min(1, workers.done / job.domain.steps))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # closing the client ends their waits


def into_store(
    job: Job,
    files: InputFiles,
    observations: pd.DataFrame | None,
    path: Path,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> None:
    """Computes whatever the store at `path` still lacks. `files` are those of the job's inputs."""
    if workers is not None:
        check_number("workers", workers, 1, 1024, whole=True)
    table = job.table(observations)
    identity = job.identity | of_inputs(files) | {"table of stations": of_table(table)}
    store = Store(path.absolute())
    advice = f"Run it again{', without overwriting,' if overwrite else ''} to resume."
    with store.opened(job, identity, overwrite=overwrite), resumable(advice):
        if UNFINISHED not in store.attrs:
            store.seal()
            return
        job, progress = with_record(job, table, progress, store.work / "record")
        if (done := sum(map(store.has, range(job.domain.steps)))) < job.domain.steps:
            with _client(job, scheduler, workers) as client:
                has_no_gpu = scheduler is None and job.model.device.type == "cpu"
                opener = _opener(job, files, "cpu" if has_no_gpu else job.loaded.device_name)
                cluster = _OnCluster(client, opener, identity, done)
                _fill(job, store, table, cluster, progress)
        store.finish(job, table)

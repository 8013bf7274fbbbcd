"""The running daemon, as its features see it."""

import asyncio
import importlib
import logging
import pkgutil
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from prometheus_client import CollectorRegistry

from tidegauge.config import Config
from tidegauge.engine.engine import Engine
from tidegauge.engine.results import Results
from tidegauge.engine.stream import Entry, Reconfigure
from tidegauge.errors import InputError
from tidegauge.service import features
from tidegauge.service.access import Level
from tidegauge.service.failures import Failures
from tidegauge.service.http import ErrorReply, Handler, HttpServer, json_error
from tidegauge.service.journal import TICK_INTERVAL, Journal, Subscriber, wall_clock
from tidegauge.service.keeper import Keeper
from tidegauge.service.memory import with_series_limit
from tidegauge.service.refusals import Overloaded
from tidegauge.service.rehearsal import rehearse
from tidegauge.service.reloading import require_same_footing
from tidegauge.service.worker import Worker
from tidegauge.sources.decoded import Decoded
from tidegauge.sources.intake import Intake
from tidegauge.store.folder import open_folder
from tidegauge.times import SECOND

log = logging.getLogger("tidegauge")

Value = TypeVar("Value")
Hook = Callable[[], Awaitable[None]]

_RETRY_SECONDS = 0.1


class Daemon:
    """Unless a method says otherwise, call it on the event loop.

    Each module of `features` has a function `attach(daemon)`, which is called before the state is recovered.
    """

    state_dir: Path
    """Exists, is private and is locked by the time features attach."""

    def __init__(self, config: Config, load_config: Callable[[], Config] | None = None) -> None:
        """`load_config` reads the config again for a reload."""
        self.config = config = with_series_limit(config)
        self.ready = False
        self.reloaded_well = True
        self.keeper: Keeper | None = None
        self.metrics = CollectorRegistry()
        """The metrics about the daemon itself."""
        self.dropped: Counter[str] = Counter()
        """Samples that never reached the engine, by reason. `ingest` adds those that its argument lists."""
        self.failures = Failures()
        self.queued_samples = 0
        self.scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
        self.http = HttpServer(config, self.failures, self._admit)
        self.journal = Journal(Engine(config), self.failures)
        self.on_start: list[Hook] = []
        """Awaited in order after recovery, just before the daemon is ready."""
        self.on_stop: list[Hook] = []
        """Awaited in reverse order, once no more requests come and while the engine thread still runs."""
        self.on_reload: list[Hook] = []
        """Awaited in order after `config` has been replaced."""
        self.before_snapshot: list[Callable[[], None]] = []
        """Called on a thread of their own. Each must make durable all that its subscriber has been given so far, as
        those results will not be recovered again. If one raises, the snapshot is abandoned."""
        self._load_config = load_config or (lambda: config)
        self._reloading = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def url(self) -> str:
        return self.http.url

    def route(self, method: str, path: str, handler: Handler, level: Level, error: ErrorReply = json_error) -> None:
        """An `InputError` or `Refused` from the handler becomes a reply, worded by `error`."""
        self.http.route(method, path, handler, level, error)

    async def read_body(self, request: web.Request, passed_on: tuple[str, ...] = ()) -> bytes:
        """The body, within the limits and with gzip undone. Encodings in `passed_on` are left for the caller."""
        return await self.http.bodies.read(request, passed_on)

    async def ingest(self, decoded: Decoded, *, wait: bool = False) -> list[str]:
        """Return, with the problems for the sender, once the samples are durable.

        Raises `Overloaded` when none were kept. A source that has nobody to refuse can `wait` instead.
        """
        size = len(decoded.times)
        while True:
            try:
                self._admit("write")
                self.queued_samples += size
                try:
                    admitted = await self.worker.ingest(lambda: self.intake.admit(decoded, wall_clock()))
                finally:
                    self.queued_samples -= size
            except Overloaded:
                if not wait:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self.dropped.update(admitted.refused)
                return admitted.problems

    async def call(self, function: Callable[[Engine], Value]) -> Value:
        """Read the engine on its thread, after all samples acknowledged so far. Ingest waits meanwhile, so copy
        what you need and return."""
        return await self.worker.call(lambda: function(self.journal.engine))

    async def submit(self, entry: Entry | Callable[[Engine], Entry]) -> Results:
        """Log a command and apply it. Ids may change hands at any moment, so an entry that holds some must be made
        by a function, which runs on the engine thread."""
        journal = self.journal
        return await self.worker.call(lambda: journal.submit(entry(journal.engine) if callable(entry) else entry))

    def subscribe(self, subscriber: Subscriber) -> None:
        """`subscriber(results, recovering)` is called on the engine thread, and may read `journal.engine`."""
        self.journal.subscribers.append(subscriber)

    def every(self, interval: int, job: Hook, name: str, *, at_once: bool = False) -> None:
        """Run a job while the daemon is ready, never twice at a time, with its failures contained and counted."""
        running: list[asyncio.Task[None]] = []

        async def run() -> None:
            await job()

        async def launch() -> None:
            if all(task.done() for task in running):
                running[:] = [self.spawn(run(), name)]

        first = {"next_run_time": datetime.now(UTC)} if at_once else {}
        self.scheduler.add_job(launch, "interval", seconds=interval / SECOND, id=name, replace_existing=True, **first)

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        """A background task whose failure is contained and counted, and which is cancelled before `on_stop`."""

        def finish(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.failures.report(name, str(error) if isinstance(error, Overloaded) else error)

        task = asyncio.create_task(work, name=name)
        task.add_done_callback(finish)
        self._tasks.add(task)
        return task

    async def reload(self) -> None:
        """Put the config file in force, or raise and leave the old config as it is."""
        async with self._reloading:
            try:
                config = with_series_limit(await asyncio.to_thread(self._load_config))
                require_same_footing(self.config, config)
                switch_server = self.http.prepare_reload(config)
                await asyncio.to_thread(rehearse, config, wall_clock())
                await self.worker.call(lambda: self._reconfigure(config))
            except (InputError, Overloaded) as error:
                self.reloaded_well = False
                log.error("The new config is refused, and the old one stays: %s", error)
                raise
            self.config, self.reloaded_well = config, True
            switch_server()
            for hook in self.on_reload:
                with self.failures.contained("reload"):
                    await hook()
            log.info("Reloaded the config.")

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Daemon"]:
        """Ready inside the block, and cleanly stopped after it."""
        async with AsyncExitStack() as stack:
            self.state_dir = stack.enter_context(open_folder(self.config.storage))
            self.worker = Worker(self.journal)
            stack.callback(self.worker.stop)
            self.intake = Intake(self.config, self.worker.register)
            self.subscribe(self._tell_intake)
            for module in pkgutil.iter_modules(features.__path__):
                importlib.import_module(f"{features.__name__}.{module.name}").attach(self)
            await self.http.start()
            stack.push_async_callback(self.http.stop)
            await self._recover()
            stack.push_async_callback(self._stop)
            self.every(TICK_INTERVAL, self._tick, "tick")
            for hook in self.on_start:
                await hook()
            self.scheduler.start()
            self.ready = True
            log.info("Ready on %s for up to %d series.", self.url, self.config.limits.max_series)
            yield self

    async def _recover(self) -> None:
        if self.config.storage.durable:
            log.info("State is kept in %s.", self.state_dir)
            self.keeper = keeper = Keeper(
                self.state_dir, self.journal, self.worker, self.failures, self.before_snapshot
            )
            await self.worker.call(lambda: keeper.recover(self.config))
            self.metrics.register(keeper)
            interval = min(SECOND, self.config.storage.snapshot_interval)
            self.every(interval, lambda: keeper.review(self.config.storage), "snapshot")
        else:
            log.info("No state is kept, as storage.durable is false.")
        await self.worker.call(lambda: rehearse(self.config, wall_clock()))
        await self.worker.call(lambda: self.journal.resume(self.config))

    async def _stop(self) -> None:
        self.ready = False
        if self.scheduler.running:
            self.scheduler.pause()
            await asyncio.sleep(0)  # a launch that is cancelled before it has run is logged as an error
            self.scheduler.shutdown(wait=False)
        await self.http.stop()
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        await self.call(lambda engine: None)
        if self.keeper:
            await self.keeper.snapshot()
        for hook in reversed(self.on_stop):
            with self.failures.contained("stop"):
                await hook()

    def _reconfigure(self, config: Config) -> None:
        self.journal.submit(Reconfigure(config))
        self.intake.reconfigure(config)

    async def _tick(self) -> None:
        await self.worker.call(self.journal.tick)

    def _tell_intake(self, results: Results, recovering: bool) -> None:
        if len(results.forgotten):
            self.intake.forget(results.forgotten)

    def _admit(self, level: Level) -> None:
        if level != "public" and not self.ready:
            raise Overloaded("not_ready", "the daemon is starting or stopping")
        if level == "write" and self.queued_samples >= (limit := self.config.limits.max_queued_samples):
            raise Overloaded("queue", f"{self.queued_samples} samples wait, and limits.max_queued_samples is {limit}")

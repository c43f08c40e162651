"""Points the real code's time, chance, sockets, threads and syncs at the simulation."""

import asyncio
import fcntl
import gc
import os
import random
import shutil
import stat
import sys
import time
from collections import namedtuple
from contextlib import ExitStack, contextmanager
from functools import cache

import aiohappyeyeballs
from simulation.machinery import sqlite_files

from asyncmr.base import background, clock
from asyncmr.wire import web

_EPOCH = 1_800_000_000
_Usage = namedtuple("_Usage", "total used free")
_CAPACITY_BYTES = 1 << 30
_MISSING = object()


def _modules(*packages):
    return [module for name, module in list(sys.modules.items()) if name.startswith(packages)]


@cache
def _copies_of(function):
    """Where `from module import function`, or a dataclass's default, has kept a function."""
    places = []
    for module in _modules("asyncmr", "aiohttp"):
        for name, value in vars(module).items():
            if value is function:
                places.append((module, name))
            elif isinstance(value, type) and hasattr(value, "__dataclass_fields__"):
                cells = getattr(value.__init__, "__closure__", None) or ()
                places += [(c, "cell_contents") for c in cells if c.cell_contents is function]
    return places


@cache
def _modules_with(constant):
    return [module for module in _modules("asyncmr") if constant in vars(module)]


class Patches(ExitStack):
    def set(self, owner, name, value):
        old = getattr(owner, name, _MISSING)
        if old is not _MISSING:
            self.callback(setattr, owner, name, old)
            setattr(owner, name, value)

    def replace(self, module, name, stand_in):
        """Replace a function or a class in its module, and wherever it has been imported."""
        for place in (module, name), *_copies_of(getattr(module, name)):
            self.set(*place, stand_in)

    def set_constant(self, name, value):
        assert _modules_with(name), f"asyncmr has no constant {name}"
        for module in _modules_with(name):
            self.set(module, name, value)


def path_of(descriptor):
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _fsync(descriptor):
    disk, status = asyncio.get_running_loop().machine.disk, os.fstat(descriptor)
    path = path_of(descriptor)
    if stat.S_ISDIR(status.st_mode):
        disk.sync_directory(path)
    elif os.path.exists(path):
        disk.sync_file(path)


async def _in_daemon_thread(call):
    """The real one is for calls that may block for long, such as a read from a pipe."""
    process = asyncio.get_running_loop()
    when = process.time() + process.machine.random.random()
    return await process.run_as_thread(when, when, call)


def _close_generator(generator):
    """As asyncio does for an asynchronous generator that is dropped before its end."""
    if process := asyncio._get_running_loop():
        process.create_task(generator.aclose())


@contextmanager
def installed(network):
    virtual, real_gmtime = network.clock, time.gmtime
    entropy, real_random = random.Random(network.random.random()), random.Random
    with Patches() as patches:
        patches.replace(time, "monotonic", lambda: virtual.now)
        patches.replace(time, "time", lambda: _EPOCH + virtual.now)
        patches.set(time, "gmtime", lambda at=None: real_gmtime(time.time() if at is None else at))
        patches.set(clock, "_last", (time.time(), time.monotonic()))

        patches.set(os, "urandom", entropy.randbytes)
        patches.set(random, "_urandom", entropy.randbytes)  # Behind `secrets`.
        for place in _copies_of(real_random):
            patches.set(
                *place, lambda seed=None: real_random(entropy.random() if seed is None else seed)
            )
        patches.callback(random.setstate, random.getstate())
        random.seed(entropy.random())

        patches.replace(web, "listen", network.listen)
        patches.set(aiohappyeyeballs, "start_connection", network.connect)
        patches.replace(background, "in_daemon_thread", _in_daemon_thread)

        patches.set(os, "fsync", _fsync)
        patches.set(fcntl, "F_FULLFSYNC", None)
        patches.set(shutil, "disk_usage", lambda _: _Usage(_CAPACITY_BYTES, 0, _CAPACITY_BYTES))
        patches.enter_context(sqlite_files.installed())

        patches.callback(sys.set_asyncgen_hooks, *sys.get_asyncgen_hooks())
        sys.set_asyncgen_hooks(None, _close_generator)
        # A collection runs finalizers, at moments that no seed decides.
        gc.collect(1)  # What the last simulation left.
        patches.callback(gc.enable)
        gc.disable()
        yield patches

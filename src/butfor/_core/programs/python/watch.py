"""Watches real Python, to learn whether the same call would give the same result again.

Python's own code cannot hide what it does, so what counts is each function of C that is reached.
Most are seen as they are called. Those that C calls, and Cython's, are found by looking up the
names on each line of the user's that runs.
"""

import builtins
import gc
import importlib.util
import inspect
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count
from pathlib import Path
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from butfor._core.programs.python.pickled import state_of
from butfor._core.programs.python.source import Use, assigned_at, renamed_in, statement_at, uses_in
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.script import is_users_file

_EVENTS_BETWEEN_CHECKS = 1000
_MOST_UNCOLLECTED = 100_000  # objects


class Doubt(NamedTuple):
    """Something that a run uses. If it `varies`, a second run is not even likely to repeat it."""

    what: str
    varies: bool = False

    def __str__(self) -> str:
        return f"it uses {self.what}, so another run may differ"


RANDOM, CLOCK = Doubt("random numbers", True), Doubt("the clock", True)
SET_ORDER = Doubt("the order of a set")
_THREAD = Doubt("a thread, which cannot be watched", True)

_RANDOM = ("random", "secrets", "uuid")
_NOW = ("now", "utcnow", "today")
_TIME_OF_DAY = ("time", "time_ns", "localtime", "gmtime", "ctime")
# Compiled code whose results depend on its arguments alone, but for the names singled out below.
_PURE = frozenset(
    ["abc", "array", "ast", "binascii", "bisect", "blake2", "builtins", "cmath", "codecs",
     "collections", "contextvars", "csv", "datetime", "decimal", "functools", "hashlib", "heapq",
     "io", "itertools", "json", "locale", "math", "numpy", "operator", "pandas", "pickle",
     "pyarrow", "pydantic", "pydantic_core", "re", "scipy", "sre", "statistics", "string", "struct",
     "types", "typing", "unicodedata", "warnings", "weakref", "yaml", "zlib", "zoneinfo"]
)  # fmt: skip
_PURE_NAMES = frozenset(
    ["fspath", "getcwd", "_path_normpath", "_path_splitroot_ex", "_getframe", "_getframemodulename",
     "intern", "exc_info", "exit", "audit", "getfilesystemencoding", "getrefcount", "strptime",
     "struct_time", "sleep", "allocate_lock", "get_ident", "acquire", "release", "__enter__",
     "__exit__", "setprofile", "settrace"]
)  # fmt: skip
# These look at the clock or the disk for reasons of their own, which reach no decision.
_EXCUSED = ("logging", "warnings", "importlib", "frozen_importlib", "strptime", "zoneinfo",
            "pydantic.plugin")  # fmt: skip
_EXCUSED_NAMES = ("realpath", "resolve")
_OUTSIDE = ("socket.", "subprocess.", "os.system", "os.exec", "os.posix_spawn", "os.fork")

_Result = TypeVar("_Result")
_OnLine = Callable[[FrameType], None]
_watching = threading.local()


class OutOfTime(BaseException):
    """Not an Exception, so that the subject's own handlers let it through."""


class Refused(BaseException):
    """Raised in a call that was to have no effects, before it has one."""


class _Statement(NamedTuple):
    """One of a module, which has used something that varies, and the globals before it did."""

    lines: range
    doubt: Doubt
    before: dict[tuple[str, str], object]


@dataclass
class Watch:
    """What is learned of one subject. `tainted` has the globals whose values vary by import."""

    files: set[Path] = field(default_factory=set)
    tainted: dict[str, Doubt] = field(default_factory=dict)
    vetted: dict[bytes, object] = field(default_factory=dict)  # calls of libraries
    uses: dict[str, dict[int, list[Use]]] = field(default_factory=dict)  # by file and line


def limited(budget: Budget, action: Callable[[], _Result], line: _OnLine | None = None) -> _Result:
    """Raise in the running code when the budget ends. This works in any thread, unlike a signal.

    Garbage is collected only within the tracer, where nothing is watched: a collection runs the
    finalizers and callbacks of all that the process has loaded, which are no part of the run.
    """
    events, is_late, collects = count(1), False, gc.isenabled()

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal is_late
        if next(events) % _EVENTS_BETWEEN_CHECKS == 0:
            if is_late := budget.spent:
                raise OutOfTime
            if collects and gc.get_count()[0] > _MOST_UNCOLLECTED:
                with _unwatched():
                    gc.collect(1)
        if event == "call":
            return trace if _role(frame) == "user" else None
        if line and event == "line":
            line(frame)
        return trace

    tracing = sys.gettrace()
    gc.disable()
    sys.settrace(trace)
    try:
        result = action()
    finally:
        sys.settrace(tracing)
        if collects:
            gc.enable()
    if is_late:  # a bare `except` has caught it, so the result is not the code's own
        raise OutOfTime
    return result


@contextmanager
def _unwatched() -> Iterator[None]:
    observer, _watching.observer = getattr(_watching, "observer", None), None
    try:
        yield
    finally:
        _watching.observer = observer


class Observer:
    """Gathers `doubts`, but none about the globals `given`. A library's call ends at the first."""

    def __init__(
        self, watch: Watch, what: Literal["import", "run", "call"], given: Collection[str] = ()
    ) -> None:
        self.doubts: list[Doubt] = []
        self._watch, self._what, self._given = watch, what, given
        self._excused: FrameType | None = None
        self._modules: dict[str, dict[str, Any]] = {}  # the globals of those imported so far
        self._renamed: list[tuple[str, str]] = []
        self._tainting: dict[FrameType, _Statement] = {}
        self._clear: set[tuple[str, int, Use]] = set()  # globals that were looked up already
        _start_auditing()

    def over(self, budget: Budget, action: Callable[[], _Result]) -> _Result:
        outer, profiling = getattr(_watching, "observer", None), sys.getprofile()

        def profiled() -> _Result:
            _watching.observer, self._excused = self, None
            sys.setprofile(self.event)
            try:
                return action()
            finally:
                sys.setprofile(profiling if callable(profiling) else None)
                _watching.observer = outer

        return limited(budget, profiled, self.line)

    def _note(self, doubt: Doubt | None, frame: FrameType | None = None) -> None:
        if doubt and doubt not in self.doubts:
            self.doubts.append(doubt)
        if doubt and self._what == "call":
            raise Refused(doubt)
        if doubt and doubt.varies and self._what == "import":
            while frame and not (frame.f_code.co_name == "<module>" and _role(frame) == "user"):
                frame = frame.f_back
            if frame and frame not in self._tainting:
                place = frame.f_code.co_filename, frame.f_lineno
                with _unwatched():
                    self._watch.tainted.update(dict.fromkeys(assigned_at(*place), doubt))
                    self._tainting[frame] = _Statement(statement_at(*place), doubt, self._globals())

    def _globals(self) -> dict[tuple[str, str], object]:
        """Return, for each global of the user's, something that changes when it does."""
        return {
            (file, name): (id(x), state_of(_own_values(x) if isinstance(x, type) else x))
            for file, module in self._modules.items()
            for name, x in list(module.items())
            if not name.startswith("__")
        }

    def _end_statement(self, frame: FrameType) -> None:
        """Taint whatever a statement has changed since its doubt, by way of any function."""
        _, doubt, before = self._tainting.pop(frame)
        with _unwatched():
            changed = self._globals().items() - before.items()
        files = {file for file, _ in before}  # a module that it imports has statements of its own
        self._watch.tainted.update({name: doubt for (file, name), _ in changed if file in files})
        self._taint_renamed()

    def _taint_renamed(self) -> None:
        tainted = self._watch.tainted
        tainted.update({new: tainted[old] for old, new in self._renamed if old in tainted})

    def event(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "return" and frame is self._excused:
            self._excused = None
        if event == "return" and frame in self._tainting:
            self._end_statement(frame)
        if event != "call" and event != "c_call":
            return
        role = _role(frame)
        if role == "user" and self._what == "call" and frame.f_code.co_name != "<module>":
            raise Refused(None)  # it would run on the real objects, and not on the formulas'
        if role == "ours" or (event == "call" and role == "user"):
            return
        caller = frame.f_back if event == "call" else frame
        is_direct = caller is not None and _role(caller) == "user"
        if self._excused and not is_direct:
            return
        if event == "c_call":
            is_plain = called is builtins.id or called is builtins.hash
            if is_plain and (not is_direct or frame.f_code.co_name == "__hash__"):
                return
            doubt = doubt_about(called)
        elif role == "excused":
            self._excused = self._excused or frame
            return
        else:
            doubt = role if isinstance(role, Doubt) else None
            if frame.f_code is BaseModel.__init__.__code__ and (made := _by_factory(frame)):
                doubt, is_direct = made, True
        # A library may time its own work, or name it at random, and still give one result.
        # The date is another matter, except to a parser, which takes it only to fill gaps.
        is_date = getattr(called, "__name__", "") in _NOW and "parse" not in frame.f_code.co_name
        if doubt is _THREAD or (doubt is CLOCK and getattr(called, "__name__", "") in _TIME_OF_DAY):
            is_direct = _is_asked_by_user(frame)
        if doubt and not (is_direct or is_date):
            doubt = doubt._replace(varies=False)
        self._note(doubt, frame)

    def line(self, frame: FrameType) -> None:
        file, uses = frame.f_code.co_filename, self._watch.uses
        _watching.observer = None  # what is done here is no part of the run
        try:
            if self._what == "import" and frame.f_code.co_name == "<module>":
                if file not in self._modules:
                    self._modules[file] = frame.f_globals
                    self._renamed += renamed_in(file)
                    self._taint_renamed()
                if frame in self._tainting and frame.f_lineno not in self._tainting[frame].lines:
                    self._end_statement(frame)
            if file not in uses:
                uses[file] = uses_in(file)
            for use in uses[file].get(frame.f_lineno, ()):
                if use.how == "imported":
                    _import_early(*use.names)
                    for name in use.names[1:] if self._what == "run" else ():
                        self._note(self._watch.tainted.get(name))
                elif (key := (file, frame.f_lineno, use)) not in self._clear:
                    self._note(self._doubt_of(use, frame), frame)
                    if use.how != "looped" and use.names[0] not in frame.f_locals:
                        self._clear.add(key)
        finally:
            _watching.observer = self

    def _doubt_of(self, use: Use, frame: FrameType) -> Doubt | None:
        if not use.names:
            return SET_ORDER
        is_local = use.names[0] in frame.f_locals and frame.f_locals is not frame.f_globals
        thing: Any = frame.f_locals if is_local else frame.f_globals
        for index, name in enumerate(use.names):
            is_global = isinstance(thing, ModuleType) if index else not is_local
            if is_global and name in self._watch.tainted and name not in self._given:
                return self._watch.tainted[name]
            if not index or is_global:
                thing = (vars(thing) if index else thing).get(name)
            else:
                thing = inspect.getattr_static(thing, name, None)
                thing = thing.__func__ if isinstance(thing, classmethod | staticmethod) else thing
            lasts = not is_local and self._what == "run" and isinstance(thing, Iterator)
            if lasts and not any(thing is stream for stream in (sys.stdout, sys.stderr)):
                return Doubt("an iterator that outlives the call", not hasattr(thing, "write"))
        if use.how == "looped":
            return SET_ORDER if is_shuffled(thing) else None
        is_seen_anyway = use.how != "named" and isinstance(thing, BuiltinFunctionType)
        if is_seen_anyway or not callable(thing) or (use.how, self._what) == ("named", "import"):
            return None
        return doubt_about(thing, asks_for_now=use.how == "asked for now")

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_OUTSIDE):
            self._note(Doubt("the network, or another program"))
        elif event.startswith(("os.", "shutil.")) and not self._excused:
            self._note(Doubt("the machine's files or settings"))
        elif event == "open" and not isinstance(arguments[0], int):
            with _unwatched():  # looking at the file is no part of the run
                doubt = self._open(os.fsdecode(arguments[0]), arguments[2])
            self._note(None if self._excused else doubt)

    def _open(self, name: str, flags: int) -> Doubt | None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            return Doubt("a file that it writes")
        if not (path := Path(name).absolute()).is_file() or path.is_relative_to("/proc"):
            return Doubt("the machine's files or settings")
        if is_users_file(str(path)) and path.suffix != ".pyc" and not _is_systems(path):
            self._watch.files.add(path)
        return None


@cache
def _start_auditing() -> None:
    """A hook cannot be removed, so there is one, which does nothing unless a watch is on."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if observer := getattr(_watching, "observer", None):
            observer.audit(event, arguments)

    sys.addaudithook(hook)


def _own_values(kind: type) -> list[object]:
    return [x for name, x in vars(kind).items() if name[:2] != "__" and not hasattr(x, "__get__")]


def _is_asked_by_user(frame: FrameType | None) -> bool:
    """Tell whether only the standard library stands between the user's code and a frame."""
    while frame and _role(frame) != "user":
        if _package(frame.f_globals.get("__name__")) not in sys.stdlib_module_names:
            return False
        frame = frame.f_back
    return True


def _by_factory(frame: FrameType) -> Doubt | None:
    """Judge the defaults of a pydantic model, which C makes."""
    fields, given = type(frame.f_locals["self"]).model_fields, frame.f_locals["data"]
    makers = (x.default_factory for name, x in fields.items() if (x.alias or name) not in given)
    return next(filter(None, map(doubt_about, filter(None, makers))), None)


def _import_early(module: str, *parts: str) -> None:
    """Import a library from within the tracer, where nothing is traced, and so at full speed."""
    with suppress(Exception):  # which the import itself will raise again
        spec = importlib.util.find_spec(module.partition(".")[0])
        if spec and spec.origin and not is_users_file(spec.origin):
            __import__(module, fromlist=parts)


def _is_systems(path: Path) -> bool:
    return path.parts[1:2] in (("usr",), ("etc",), ("sys",)) or path.is_relative_to(_OWN_FOLDER)


_OWN_FOLDER = Path(__file__).parents[3]


def is_shuffled(thing: object) -> bool:
    """Tell whether something is a set whose order differs between runs of Python."""
    if not isinstance(thing, set | frozenset) or len(thing) < 2:
        return False
    return not all(type(item) in (bool, int, float) for item in thing)


def doubt_about(function: Any, *, asks_for_now: bool = False) -> Doubt | None:
    """Judge a function by where it is from. One in Python is judged by what it calls, too."""
    if asks_for_now and _package(getattr(function, "__module__", "")) in ("numpy", "pandas"):
        return CLOCK
    if isinstance(function, partial):
        return doubt_about(function.func)
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if isinstance(getattr(function, "__func__", function), FunctionType):
        return RANDOM if _package(function.__module__) in _RANDOM else None
    if owner is None or isinstance(owner, ModuleType):
        module = getattr(function, "__module__", None) or type(function).__module__
        return _judged(module, name)
    return _judged_method(owner if isinstance(owner, type) else type(owner), name)


@cache
def _judged_method(kind: type, name: str) -> Doubt | None:
    defining = next((base for base in kind.__mro__ if name in vars(base)), type)
    return _judged(defining.__module__, name)


@cache
def _judged(module: str, name: str) -> Doubt | None:
    package = _package(module)
    if package in _RANDOM or module.startswith("numpy.random") or name in ("urandom", "getrandom"):
        return RANDOM
    if (package in ("datetime", "pandas") and name in _NOW) or name == "times":
        return CLOCK
    if package == "thread" and name.startswith("start_"):
        return _THREAD
    if package == "builtins" and name in ("hash", "id", "input"):
        return Doubt(f"{name}()", name != "id")
    if package in _PURE or name in _PURE_NAMES or not _is_compiled(package):
        return None
    if package == "time":
        return CLOCK
    return Doubt("the machine's files or settings" if package in ("posix", "nt") else package)


def _package(module: object) -> str:
    return str(module).partition(".")[0].lstrip("_")


@cache
def _is_compiled(package: str) -> bool:
    """Tell whether a package has code that is not Python. In the standard library, that is C's."""
    modules = (module for name, module in list(sys.modules.items()) if _package(name) == package)
    files = (
        vars(module).get("__file__", "__path__" in vars(module)) for module in modules if module
    )
    return any(file is False or str(file).endswith((".so", ".pyd")) for file in files)


def _role(frame: FrameType) -> str | Doubt:
    """Return whose code a frame runs or, for a library that we cannot vouch for, the doubt."""
    code = frame.f_code
    return _role_of(code.co_filename, code.co_qualname, frame.f_globals.get("__name__", ""))


@cache
def _role_of(file: str, name: str, module: str) -> str | Doubt:
    package = _package(module)
    if package == "butfor":
        return "ours"
    if file == "<string>" and module != "__main__":  # made by exec, as a dataclass's methods are
        file = getattr(sys.modules.get(module), "__file__", None) or os.__file__
    if is_users_file(file):
        return "user"
    is_standard = package in sys.stdlib_module_names or package.startswith(("frozen", "namedtuple"))
    if module.lstrip("_").startswith(_EXCUSED) or (is_standard and name.endswith(_EXCUSED_NAMES)):
        return "excused"
    if package == "os" and name.startswith("_Environ"):
        return Doubt("the machine's files or settings")
    if is_standard and package not in _RANDOM:
        return "library"
    return _judged(module, "") or "library"

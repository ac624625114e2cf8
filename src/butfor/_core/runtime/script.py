"""A user's Python file, imported with modules of its own."""

import decimal
import importlib.util
import pkgutil
import re
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from butfor._core.errors import InputError, suggest

_LIBRARIES = (*{sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}, "<frozen")
_LOCK = threading.RLock()


def is_users_file(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and "-packages" not in file


def is_users_module(module: object) -> bool:
    described = getattr(module, "__dict__", {})
    places = [described["__file__"]] if described.get("__file__") else described.get("__path__", ())
    is_ours = str(described.get("__name__")).partition(".")[0] == "butfor"
    return not is_ours and any(is_users_file(str(place)) for place in places)


class Script:
    """Python has one table of modules, where two files' `import limits` would be the same one.

    So the user's modules that a file imports are in that table only while the file is `active`. As
    for any script, those in its folder come before all others. A file of a package is imported
    under its full name, and it is the folder above the package that comes first.
    """

    def __init__(self, path: Path, folder: Path = Path(), include: Sequence[Path] = ()) -> None:
        """It runs in `folder` or, if it then misses a file as it is imported, in its own."""
        if not path.is_file():
            raise InputError(f"{path}: cannot be read: No such file.")
        self._path, self._is_active, errors = path, False, list[BaseException]()
        file, folder = path.resolve(), folder.resolve()
        for root in dict.fromkeys([_package_root(file, folder), file.parent]):
            for self._directory in dict.fromkeys([folder, file.parent]):
                try:
                    self._import(file, root, [*(one.resolve() for one in include), folder])
                    return
                except (Exception, SystemExit) as error:
                    errors.append(error)
                    if not isinstance(error, FileNotFoundError):
                        break
        cause = errors[0]
        raise InputError(f"{path}: raised {type(cause).__name__} on import: {cause}") from cause

    def _import(self, file: Path, root: Path, others: Sequence[Path]) -> None:
        self._folders, self._others = [str(root)], list(map(str, (*others, file.parent)))
        self._modules: dict[str, ModuleType] = {}
        self._decimals = decimal.Context()
        importlib.invalidate_caches()
        beside = pkgutil.iter_modules([str(root)]) if is_users_file(str(root)) else ()
        self._beside = {found.name for found in beside} - {"butfor", "__main__"}
        if root != file.parent:
            parts = file.relative_to(root).with_suffix("").parts
            self._beside.add(parts[0])
            with self.active(keep=True):
                self._module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
            return
        spec = importlib.util.spec_from_file_location(f"_butfor_subject_{file.stem}", file)
        assert spec and spec.loader
        self._module = self._modules[spec.name] = importlib.util.module_from_spec(spec)
        self._beside.discard(file.stem)
        with self.active(keep=True):
            spec.loader.exec_module(self._module)

    @property
    def files(self) -> tuple[Path, ...]:
        files = (vars(module).get("__file__") for module in self._modules.values())
        return tuple(Path(file) for file in files if file)

    def __getitem__(self, name: str) -> Any:
        if not hasattr(self._module, name):
            public = [known for known in vars(self._module) if not known.startswith("_")]
            raise InputError(f"{self._path}: has no {name!r}. {suggest(name, public)}")
        return getattr(self._module, name)

    @contextmanager
    def active(self, *, keep: bool = False) -> Iterator[None]:
        """With `keep`, what is imported meanwhile is there the next time too."""
        with _LOCK:
            if self._is_active:
                yield
                return
            is_there = self._directory == Path.cwd()
            with (
                self._with_modules(keep=keep),
                nullcontext() if is_there else chdir(self._directory),
                decimal.localcontext(self._decimals),
            ):
                self._is_active = True
                try:
                    yield
                finally:
                    self._is_active = False
                    self._decimals = decimal.getcontext() if keep else self._decimals

    @contextmanager
    def _with_modules(self, *, keep: bool) -> Iterator[None]:
        taken = self._beside | self._modules.keys()
        tops = tuple(f"{name}." for name in taken & sys.modules.keys())
        names = [name for name in list(sys.modules) if f"{name}.".startswith(tops)] if tops else []
        hidden = {name: sys.modules.pop(name) for name in names}
        before, path, writing = set(sys.modules), list(sys.path), sys.dont_write_bytecode
        sys.modules.update(self._modules)
        sys.path[:] = [*self._folders, *path, *self._others]
        sys.dont_write_bytecode = True  # a file that is edited within a second would seem old
        try:
            yield
        finally:
            own = {
                name: sys.modules[name]
                for name in sys.modules.keys() - before
                if name in self._modules or is_users_module(sys.modules[name])
            }
            if keep:
                self._modules, known = own, {*path, *self._others} - {*self._folders}
                self._folders = [x for x in sys.path if x not in known]
            for name in own:
                del sys.modules[name]
            sys.modules.update(hidden)
            sys.path[:], sys.dont_write_bytecode = path, writing


def _package_root(file: Path, folder: Path) -> Path:
    """Return the folder above a file's package, or its own if it is in none."""
    root = file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    dots = re.findall(rb"(?m)^\s*from\s+(\.+)", file.read_bytes())
    if root == file.parent and dots:  # a package need not have __init__.py
        above = file.parents[min(max(map(len, dots)), len(file.parents) - 1)]
        root = folder if above.is_relative_to(folder) else above
    return root

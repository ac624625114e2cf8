"""A user's Python file, imported with modules of its own."""

import importlib.util
import pkgutil
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
    for any script, those in its folder come before all others.
    """

    def __init__(self, path: Path) -> None:
        spec = importlib.util.spec_from_file_location(f"_butfor_subject_{path.stem}", path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise InputError(f"{path}: cannot be read: No such file.")
        self._path, self._module = path, importlib.util.module_from_spec(spec)
        folder = str(path.resolve().parent)
        self._folders, self._modules = [folder], {spec.name: self._module}
        importlib.invalidate_caches()
        beside = pkgutil.iter_modules([folder]) if is_users_file(folder) else ()
        self._beside = {found.name for found in beside} - {path.stem, "butfor", "__main__"}
        try:
            with self.active(keep=True):
                spec.loader.exec_module(self._module)
        except (Exception, SystemExit) as error:
            raise InputError(f"{path}: raised {type(error).__name__} on import: {error}") from error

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
            taken = self._beside | self._modules.keys()
            tops = tuple(f"{name}." for name in taken & sys.modules.keys())
            names = (
                [name for name in list(sys.modules) if f"{name}.".startswith(tops)] if tops else []
            )
            hidden = {name: sys.modules.pop(name) for name in names}
            before, path, writing = set(sys.modules), list(sys.path), sys.dont_write_bytecode
            sys.modules.update(self._modules)
            sys.path[:0] = self._folders
            sys.dont_write_bytecode = True  # a file that is edited within a second would seem old
            try:
                yield
            finally:
                added = sys.modules.keys() - before
                own: dict[str, ModuleType] = {
                    name: sys.modules[name]
                    for name in added
                    if name in self._modules or is_users_module(sys.modules[name])
                }
                if keep:
                    self._modules = own
                    self._folders = [x for x in sys.path if x in self._folders or x not in path]
                for name in own:
                    del sys.modules[name]
                sys.modules.update(hidden)
                sys.path[:], sys.dont_write_bytecode = path, writing

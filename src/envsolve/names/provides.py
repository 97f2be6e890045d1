"""Whether one release has a module or a name."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from envsolve.names import parsing
from envsolve.names.namespace import Namespace, literal_exports, read_namespace
from envsolve.names.trees import VENDORED, FileTree
from envsolve.names.uses import FileUses, Use, When, read_uses

_MODULE_ATTRIBUTE = "__"  # every module has `__file__` and its like, and build tools add `__version__`
_MOST_STEPS = 12  # from one import to the next, in following where a name comes from
_MOST_PARTS = 8  # that are searched for code which adds names to their package


class Presence(Enum):
    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"


class Lookup(NamedTuple):
    presence: Presence
    missing: str = ""  # with NO, the shortest start of the name that is absent: "torch._six" or "numpy.float"


FOUND, UNDECIDED = Lookup(Presence.YES), Lookup(Presence.UNKNOWN)


class ReleaseModules:
    """The modules of one release. A file is read when a question needs it, and once.

    `readings` holds all that has been read, as JSON values. A caller may store it, and hand it in another time.
    A tree that is not `complete`, such as an sdist's, may gain files when it is built, so it never answers NO.
    """

    def __init__(self, tree: FileTree, readings: dict[str, Any] | None = None, *, complete: bool = True) -> None:
        self.tree, self.complete = tree, complete
        self.readings = {} if readings is None else readings
        self.has_read = False  # since the caller last stored the readings
        self._namespaces: dict[str, Namespace | None] = {}
        self._lookups: dict[tuple[str, str], Lookup] = {}

    @cached_property
    def files(self) -> dict[str, str]:
        """The file of each module. A package without `__init__.py`, or one of stubs alone, has an empty path."""
        found: dict[str, str] = {}
        for path in sorted(self.tree.paths, key=_precedence):
            if path.endswith(".pth") or "." in path.rpartition("/")[0]:
                continue
            module = module_at(path)
            found[module] = "" if path.endswith(".pyi") else path
            while (module := module.rpartition(".")[0]) and module not in found:
                found[module] = ""
        return found

    @cached_property
    def top_modules(self) -> frozenset[str]:
        return frozenset(module for module in self.files if "." not in module)

    @cached_property
    def extends_path(self) -> bool:
        """Whether it has a .pth file, through which it may provide modules under any name."""
        return any(path.endswith(".pth") for path in self.tree.paths)

    @cached_property
    def _stubs(self) -> frozenset[str]:
        return frozenset(path for path in self.tree.paths if path.endswith(".pyi"))

    def keep(self, key: str, reading: Any) -> None:
        """Adds a JSON value to the readings, and marks them as worth storing again."""
        self.readings[key] = reading
        self.has_read = True

    def has(self, name: str, module: str = "") -> Presence:
        """Whether a dotted name exists. `module` is the start of it that has to be a module, if more than its top."""
        return self.lookup(name, module).presence

    def lookup(self, name: str, module: str = "") -> Lookup:
        """The same as `has`, with the part of the name that is missing."""
        if (name, module) not in self._lookups:
            self._lookups[name, module] = self._lookup(name, module, _MOST_STEPS)
        found = self._lookups[name, module]
        return UNDECIDED if found.presence is Presence.NO and not self.complete else found

    def _lookup(self, name: str, module: str, steps: int) -> Lookup:
        parts = name.split(".")
        depth = 0
        while depth < len(parts) and ".".join(parts[: depth + 1]) in self.files:
            depth += 1
        if depth == len(parts):
            return FOUND
        parent, absent = ".".join(parts[:depth]), Lookup(Presence.NO, ".".join(parts[: depth + 1]))
        if not parent:
            return absent
        if depth <= module.count("."):
            return UNDECIDED if self._may_make_module(parent, parts[depth]) else absent
        presence = self._attribute(parent, parts[depth])
        if presence is Presence.NO:
            return UNDECIDED if self._is_shadowed(parts[:depth], module) else absent
        if presence is Presence.YES and parts[depth + 1 :]:
            return self._through_import(parent, parts[depth:], steps)
        return Lookup(presence)

    def is_hidden(self, module: str) -> bool:
        """Whether `from package import name` gives something else than the submodule of that name."""
        parent, _, name = module.rpartition(".")
        namespace = self.namespace(parent)
        return namespace is not None and namespace.names.get(name, module) != module

    def has_inside(self, top: str) -> bool:
        """Whether some module within it has this name. Code can import it so by putting its folder on the path."""
        return any(module.endswith(f".{top}") for module in self.files)

    def has_vendored(self, module: str) -> bool:
        """Whether it carries a copy of another project's module, which it may put on the path when it runs."""
        inside = "/" + module.replace(".", "/")
        places = (path.partition(inside) for path in self._vendored)
        return any(rest.startswith(("/", ".")) and VENDORED.search(folder) for folder, _, rest in places)

    @cached_property
    def _vendored(self) -> list[str]:
        return list(filter(VENDORED.search, self.tree.paths))

    def uses(self, module: str) -> FileUses:
        """What a module uses when it is imported, guarded uses aside. Nothing, if it has no source that can be read."""
        path = self.files.get(module, "")
        reading = self._reading(path, "uses") if path.endswith(".py") else None
        if reading is None:
            return FileUses()
        uses = [
            Use(name, start, is_import, When.IMPORT, path, line) for name, start, is_import, line in reading["uses"]
        ]
        if module in self._compiled:  # Python loads the binary, from which Cython has taken the uses of itself
            uses = [use for use in uses if use.name.partition(".")[0] != "cython"]
        return FileUses(uses, set(reading["patches"]))

    @cached_property
    def _compiled(self) -> frozenset[str]:
        return frozenset(module_at(path) for path in self.tree.paths if path.endswith((".so", ".pyd")))

    def lazy_origin(self, name: str) -> str:
        """The module that a lazy package imports when one of its names is asked for; empty for any other name."""
        parent, _, attribute = name.rpartition(".")
        path = self.files.get(parent, "")
        reading = self._reading(path, "uses") if path.endswith(".py") else None
        namespace = self._namespace_at(path) if reading and "namespace" in reading else None
        return namespace.names.get(attribute, "") if namespace and namespace.lazy else ""

    def has_stand_in(self, name: str) -> bool:
        """Whether a lazy package may answer for a name without importing its origin, if that lacks a package."""
        namespace = self.namespace(name.rpartition(".")[0])
        return namespace is not None and namespace.has_stand_ins

    def namespace(self, module: str) -> Namespace | None:
        """None for a module without source, or whose source cannot be read."""
        path = self.files.get(module, "")
        return self._namespace_at(path) if path.endswith(".py") else None

    def _namespace_at(self, path: str) -> Namespace | None:
        if path not in self._namespaces:
            reading = self._reading(path, "namespace")
            self._namespaces[path] = Namespace(**reading["namespace"]) if reading else None
        return self._namespaces[path]

    def _reading(self, path: str, part: str) -> Any:
        """What is known of a file, with its "uses" or its "namespace" among it. None if it cannot be read."""
        known = self.readings.get(path, {})
        if known is not None and part not in known:
            source = self.tree.read(path)
            if source is None:
                return None
            self.keep(path, _read_module(source, path, with_namespace=part == "namespace"))
        return self.readings[path]

    def _may_make_module(self, parent: str, child: str) -> bool:
        """Whether a submodule that is no file could still be imported, as `six.moves` can."""
        for ancestor in _lineage(parent):
            if not self.files[ancestor]:
                continue
            namespace = self.namespace(ancestor)
            if namespace is None or child in namespace.registered:
                return True
            is_near = ancestor == parent or "." in ancestor
            if namespace.makes_modules and is_near:
                return True
        own = self.namespace(parent)
        return bool(own and child in own.names) or (self.extends_path and not self.files[parent])

    def _is_shadowed(self, parts: list[str], module: str) -> bool:
        """Whether a package binds a submodule's name to something else, as `from .tqdm import tqdm` does."""
        for depth in range(module.count(".") + 1, len(parts)):
            namespace, full = self.namespace(".".join(parts[:depth])), ".".join(parts[: depth + 1])
            if namespace and namespace.names.get(parts[depth], full) != full:
                return True
            if namespace and self._from_stars(namespace, parts[depth]) is Presence.YES:
                return parts[depth] not in namespace.names
        return False

    def _attribute(self, module: str, name: str) -> Presence:
        if not self.files[module]:  # other releases may add to it
            return Presence.UNKNOWN if self._stub(module) else Presence.NO
        namespace, stub = self.namespace(module), self._stub(module)
        if namespace and stub and name in stub.names and not self._is_refused(namespace, name):
            return Presence.YES  # this saves following its star imports
        presence = self._in_namespace(namespace, name) if namespace else Presence.UNKNOWN
        if presence is Presence.UNKNOWN and stub:
            in_stub = self._in_namespace(stub, name)
            # The stubs of binary modules are often partial, and few stubs list private names.
            if in_stub is Presence.YES or (namespace and not name.startswith("_")):
                presence = in_stub
        if presence is Presence.NO and (name.startswith(_MODULE_ATTRIBUTE) or self._is_set_by_a_part(module, name)):
            return Presence.UNKNOWN
        return presence

    def _is_set_by_a_part(self, package: str, name: str) -> bool:
        """Whether a small top-level package may get a name from one of its modules, as torchaudio.load once did."""
        if "." in package or len(first := self._parts(package)) > _MOST_PARTS:
            return False
        parts = list(dict.fromkeys([*first, *(inner for part in first for inner in self._parts(part))]))
        for part in parts[:_MOST_PARTS]:
            key = f"{self.files[part]} sets"
            if key not in self.readings and (source := self.tree.read(self.files[part])) is not None:
                self.keep(key, _names_set_on(package, source))
            if not {name, "*"}.isdisjoint(self.readings.get(key, ())):
                return True
        return False

    def _parts(self, module: str) -> list[str]:
        namespace = self.namespace(module)
        return [part for part in namespace.parts if self.files.get(part, "").endswith(".py")] if namespace else []

    def _stub(self, module: str) -> Namespace | None:
        stem = module.replace(".", "/")
        path = next((path for path in (f"{stem}/__init__.pyi", f"{stem}.pyi") if path in self._stubs), None)
        return self._namespace_at(path) if path else None

    def _in_namespace(self, namespace: Namespace, name: str) -> Presence:
        if name in namespace.names:
            return Presence.YES
        if self._is_refused(namespace, name):
            return Presence.NO
        if name in namespace.served:
            return Presence.YES
        from_stars = self._from_stars(namespace, name)
        if name in (namespace.exports or ()):
            # One that is only listed is put there by native code, which may have done so before it was listed.
            return Presence.UNKNOWN if from_stars is Presence.NO else Presence.YES
        return Presence.UNKNOWN if from_stars is Presence.NO and namespace.is_open else from_stars

    def _is_refused(self, namespace: Namespace, name: str) -> bool:
        for table in namespace.refusing_tables:
            module, _, variable = table.rpartition(".")
            if (home := self.namespace(module)) and name in home.tables.get(variable, ()):
                return True
        return name in namespace.refused

    def _from_stars(self, namespace: Namespace, name: str) -> Presence:
        """Whether one of a module's star imports brings a name, through any number of further ones."""
        result, seen = Presence.NO, set(namespace.stars)
        queue = [(module, namespace.lazy) for module in namespace.stars]
        for module, is_lazy in queue:  # the list grows
            presence = self._from_star(module, name, into_lazy=is_lazy)
            if presence is Presence.YES:
                return presence
            if presence is Presence.UNKNOWN:
                result = presence
            if self._exports(module) is None and (inner := self.namespace(module)):
                queue += [(star, inner.lazy) for star in inner.stars if star not in seen]
                seen.update(inner.stars)
        return result

    def _from_star(self, module: str, name: str, *, into_lazy: bool) -> Presence:
        """Whether `from module import *` brings a name, leaving that module's own star imports aside."""
        if (exports := self._exports(module)) is not None:
            return Presence.YES if name in exports else Presence.NO
        inner = self.namespace(module)
        if inner is None:
            # A lazy package lists its names from the files that are there, so one that is absent adds none.
            return Presence.NO if into_lazy and module not in self.files else Presence.UNKNOWN
        if name in inner.names or name in inner.served:
            return Presence.YES
        return Presence.UNKNOWN if inner.is_open or f"{module}.{name}" in self.files else Presence.NO

    def _exports(self, module: str) -> list[str] | None:
        """A module's `__all__`, if it is written out. A large package has thousands, so they are not parsed for it."""
        path = self.files.get(module, "")
        if not path.endswith(".py"):
            return None
        key = f"{path} __all__"
        if path not in self.readings and key not in self.readings and (source := self.tree.read(path)) is not None:
            self.keep(key, literal_exports(source))
        if self.readings.get(key) is not None:
            return list(self.readings[key])
        namespace = self.namespace(module)
        return namespace.exports if namespace else None

    def _through_import(self, parent: str, rest: list[str], steps: int) -> Lookup:
        """Follows a name that a module only imports, to look for the rest in what it stands for."""
        namespace = self.namespace(parent)
        origin = namespace.names.get(rest[0], "") if namespace else ""
        if origin not in self.files or not steps or (namespace and namespace.is_open):
            return UNDECIDED
        found = self._lookup(".".join([origin, *rest[1:]]), "", steps - 1)
        if found.presence is Presence.NO:
            return Lookup(Presence.NO, f"{parent}.{rest[0]}{found.missing.removeprefix(origin)}")
        return found


def module_at(path: str) -> str:
    """The dotted name of the file at a path from site-packages."""
    return path.partition(".")[0].removesuffix("/__init__").replace("/", ".")


def _precedence(path: str) -> tuple[bool, bool, bool]:
    """Of a module's files, the one that sorts last is read: source before a binary, a package before a plain file."""
    return not path.endswith(".pyi"), "/__init__." in path, path.endswith(".py")


def _names_set_on(package: str, source: bytes) -> list[str]:
    """The names that a file assigns as `package.name = ...`, and `*` if it calls setattr on the package."""
    text = source.decode(errors="replace")
    names = re.findall(rf"^ *{package}\.(\w+) = ", text, re.MULTILINE)
    return [*names, "*"] if f"setattr({package}," in text else names


def _lineage(module: str) -> Iterator[str]:
    while module:
        yield module
        module = module.rpartition(".")[0]


def _read_module(source: bytes, path: str, *, with_namespace: bool) -> dict[str, Any] | None:
    """Most modules are only passed through, so a plain one's namespace is read only on demand."""
    may_be_lazy = b"TYPE_CHECKING" in source and (b"__getattr__" in source or b"sys.modules" in source)
    with_namespace = with_namespace or may_be_lazy or path.endswith("/__init__.py")
    package = path.rpartition("/")[0].replace("/", ".")
    try:
        tree = parsing.stub_outline(source) if path.endswith(".pyi") else parsing.without_function_bodies(source)
        namespace = read_namespace(tree, package, source) if with_namespace else None
        found = read_uses(tree, path, package=package, in_functions=False)
    except parsing.UnreadableSourceError:
        return None
    reading: dict[str, Any] = {
        "uses": [[use.name, use.module, use.is_import, use.line] for use in found.uses if use.when == When.IMPORT],
        "patches": sorted(found.patches),
    }
    if namespace:
        empty = vars(Namespace())
        reading["namespace"] = {key: value for key, value in vars(namespace).items() if value != empty[key]}
    return reading

"""The names that one module's source defines, and the ways in which it may gain others when it runs."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from envsolve.names import parsing
from envsolve.names.uses import dotted, imported_module, is_type_checking

_LITERAL_ALL = re.compile(rb"^__all__ = [\[(]([\w\s\"',]*+)[\])]$", re.MULTILINE)
# Each way in which `_read_writes` sees a module change its names has one of these words. Most files have none.
_MAY_WRITE = re.compile(rb"global|:=|__all__\.|exec\(|vars\(\)|locals\(|_convert_|__path__|meta_path|sys\.modules")
_TESTS_FOR_A_PACKAGE = re.compile(rb"\bis_\w+_available\(")
_WORD = re.compile(r"\w+")
_MOST_WORDS_IN_A_NAME = 8  # a longer string is a message, and names nothing


@dataclass
class Namespace:
    """All fields are plain values, so that it can be cached as JSON."""

    names: dict[str, str] = field(default_factory=dict)  # each with the full name that it is imported as, or ""
    stars: list[str] = field(default_factory=list)  # the modules of `from ... import *`
    parts: list[str] = field(default_factory=list)  # its own package's modules that it seems to import functions from
    exports: list[str] | None = None  # `__all__`, if it is written out
    lazy: bool = False  # names are loaded on demand, and its `if TYPE_CHECKING` block lists them all
    has_stand_ins: bool = False  # it is lazy, and gives a stand-in for a name whose optional package is absent
    is_open: bool = False  # it can have names that the source does not show
    makes_modules: bool = False  # it can have submodules that are no files
    served: list[str] = field(default_factory=list)  # words in its strings, if it makes names as it runs
    refused: list[str] = field(default_factory=list)  # names for which its `__getattr__` raises
    refusing_tables: list[str] = field(default_factory=list)  # imported tables of such names, in full
    tables: dict[str, list[str]] = field(default_factory=dict)  # the keys of its own tables that are named as such
    registered: list[str] = field(default_factory=list)  # words in its strings, if it writes to sys.modules


def literal_exports(source: bytes) -> list[str] | None:
    """A file's `__all__`, found without parsing, if it is a plain list that nothing else in the file touches."""
    start = source.find(b"\n__all__ = ") + 1
    if source.count(b"__all__") == 1 and (found := _LITERAL_ALL.match(source, start)):
        return _WORD.findall(found[1].decode())
    return None


def read_namespace(tree: ast.Module, package: str, source: bytes) -> Namespace:
    """The namespace of a module whose relative imports start from `package`. Raises UnreadableSourceError."""
    try:
        found = _NamespaceReader(tree, package).read(may_write=bool(_MAY_WRITE.search(source)))
    except RecursionError as error:
        raise parsing.UnreadableSourceError("it is nested too deeply") from error
    found.has_stand_ins = found.lazy and bool(_TESTS_FOR_A_PACKAGE.search(source))
    return found


class _NamespaceReader:
    def __init__(self, tree: ast.Module, package: str) -> None:
        self.tree, self.package = tree, package
        self.found = Namespace()
        self.values: dict[str, list[ast.expr]] = {}  # what is assigned to each name
        self.typing_only = Namespace()
        self.getattr_functions: list[ast.FunctionDef] = []
        self.has_runtime_branch = False  # `if TYPE_CHECKING: ... else: ...`
        self.replaces_itself = False
        self.only_read: set[ast.expr] = set()  # a `globals()` among these changes nothing

    def read(self, *, may_write: bool) -> Namespace:
        self._block(self.tree.body, self.found)
        self._read_exports()
        if may_write:
            self._read_writes()
        if "__getattr__" in self.found.names or self.replaces_itself:
            self._read_lookups()
        elif self.found.is_open:
            self.found.served = sorted(_words_of_strings(self.tree))
        for name, values in self.values.items():
            if re.search("expired|removed|former", name, re.IGNORECASE):
                self.found.tables[name] = self._keys(values)
        return self.found

    def _block(self, statements: Iterable[ast.AST], into: Namespace) -> None:
        for node in statements:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    _define(into, alias.asname or top, alias.name if alias.asname else top)
            elif isinstance(node, ast.ImportFrom):
                self._import_from(node, into)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                _define(into, node.name)
                if isinstance(node, ast.FunctionDef) and node.name == "__getattr__":
                    self.getattr_functions.append(node)
            elif isinstance(node, ast.If) and is_type_checking(node.test):
                self._block(node.body, self.typing_only)
                self._block(node.orelse, into)
                self.has_runtime_branch |= any(map(_replaces_module, node.orelse))
            elif isinstance(node, ast.Delete) and node in self.tree.body:  # one under a condition may not run
                for target in node.targets:
                    into.names.pop(dotted(target), None)
            else:
                self._assignment(node, into)

    def _import_from(self, node: ast.ImportFrom, into: Namespace) -> None:
        module = imported_module(node, self.package)
        is_own = module and module.startswith(f"{self.package.partition('.')[0]}.")
        if module and is_own and module not in into.parts and any(alias.name.islower() for alias in node.names):
            into.parts.append(module)
        for alias in node.names:
            if alias.name != "*":
                _define(into, alias.asname or alias.name, f"{module}.{alias.name}" if module else "")
            elif module:
                into.stars.append(module)
            else:
                into.is_open = True

    def _assignment(self, node: ast.AST, into: Namespace) -> None:
        """Any other statement: it may bind names itself, and may hold more statements."""
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                self._block([child], into)
            elif isinstance(getattr(child, "ctx", None), ast.Store):
                for target in (part for part in ast.walk(child) if isinstance(part, ast.Name)):
                    if isinstance(target.ctx, ast.Store):
                        _define(into, target.id)
                    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
                        self.values.setdefault(target.id, []).append(node.value)

    def _read_exports(self) -> None:
        values = self.values.get("__all__", [])
        if len(values) == 1 and isinstance(values[0], ast.List | ast.Tuple):
            listed = [item.value for item in values[0].elts if isinstance(item, ast.Constant)]
            if len(listed) == len(values[0].elts):
                self.found.exports = [str(name) for name in listed]

    def _read_writes(self) -> None:
        """Looks through the whole tree for code that changes the module's names, or the import system."""
        writes_modules = takes_itself = False
        for node in ast.walk(self.tree):
            writes_modules |= _registers_module(node)
            if isinstance(node, ast.Global):
                for name in node.names:
                    _define(self.found, name)
            elif isinstance(node, ast.NamedExpr):
                _define(self.found, node.target.id)
            elif isinstance(node, ast.Call):
                self._read_call(node)
            elif isinstance(node, ast.Attribute | ast.Name):
                self.found.makes_modules |= _changes_import_system(node)
            elif isinstance(node, ast.Subscript) and _is_own_module(node):
                self.replaces_itself |= isinstance(node.ctx, ast.Store)
                takes_itself |= isinstance(node.ctx, ast.Load)
        if takes_itself:
            self._read_own_attributes()
        if writes_modules:
            self.found.registered = sorted(_words_of_strings(self.tree))
            loops = (node for node in self.tree.body if isinstance(node, ast.For))
            self.found.makes_modules |= any(_registers_module(part) for loop in loops for part in ast.walk(loop))

    def _read_own_attributes(self) -> None:
        """For a module that takes itself from sys.modules. It may add any name, unless it only copies enum members."""
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call) and dotted(node.func) == "setattr")
        keys = [dotted(call.args[1]) for call in calls if len(call.args) == 3]
        enums = [node for node in self.tree.body if isinstance(node, ast.ClassDef) and _is_enum(node)]
        if enums and keys and all(key.endswith(".name") for key in keys):
            self._block((member for enum in enums for member in enum.body), self.found)
        else:
            self.found.is_open = True

    def _read_call(self, node: ast.Call) -> None:
        function = dotted(node.func)
        if function.startswith("__all__."):
            self.found.exports = None
        if function == "__import__":
            self.only_read.update(node.args)
        if function in ("globals", "exec") or (function in ("vars", "locals") and not node.args):
            self.found.is_open |= node not in self.only_read
        if function.endswith("._convert_"):  # of an enum, which adds its members to the module
            self.found.is_open = True

    def _read_lookups(self) -> None:
        """For a module that answers for names when they are asked for."""
        warned_of = {table for function in self.getattr_functions for table in self._only_warned_of(function)}
        words = _words_of_strings(self.tree, without=warned_of)
        for function in self.getattr_functions:
            self._read_refusals(function)
        self.found.refused += (name for values in self.values.values() for name in _expired_entries(values))
        self.found.served = sorted(words.difference(self.found.refused))
        listed = self.typing_only.names
        mirrors_table = len(listed.keys() & words) * 2 > len(listed)
        self.found.lazy = self.has_runtime_branch or mirrors_table
        for name, origin in listed.items():
            _define(self.found, name, origin)
        self.found.stars += self.typing_only.stars
        if self.getattr_functions and not self.replaces_itself:
            self.found.is_open |= not all(map(self._is_closed, self.getattr_functions))
        else:
            self.found.is_open = not self.found.lazy

    def _read_refusals(self, function: ast.FunctionDef) -> None:
        """Finds each `if name in TABLE: raise ...`."""
        for node in function.body:
            match node:
                case ast.If(test=ast.Compare(ops=[ast.In()], comparators=[ast.Name(id=table)]), body=[ast.Raise()]):
                    self.found.refused += self._keys(self.values.get(table, []))
                    self.found.refusing_tables += filter(None, [self.found.names.get(table)])

    def _only_warned_of(self, function: ast.FunctionDef) -> Iterator[ast.expr]:
        """The table of each `if name in TABLE: warn(...)` after which the function goes on to raise."""
        if not isinstance(function.body[-1], ast.Raise):
            return
        for node in function.body:
            match node:
                case ast.If(test=ast.Compare(ops=[ast.In()], comparators=[ast.Name(id=table)]), body=[ast.Expr()]):
                    if sum(isinstance(part, ast.Name) and part.id == table for part in ast.walk(function)) == 1:
                        yield from self.values.get(table, [])

    def _keys(self, values: Iterable[ast.expr], follow: bool = True) -> list[str]:
        """The keys of a table that is written out, or is made by a comprehension over one that is."""
        items: list[ast.expr | None] = []
        keys: list[str] = []
        for value in values:
            if isinstance(value, ast.Dict):
                items += value.keys
            elif isinstance(value, ast.List | ast.Tuple | ast.Set):
                items += [item.elts[0] if isinstance(item, ast.Tuple) and item.elts else item for item in value.elts]
            elif isinstance(value, ast.DictComp) and follow:
                keys += self._keys(self.values.get(dotted(value.generators[0].iter), []), follow=False)
        return keys + [str(item.value) for item in items if isinstance(item, ast.Constant)]

    def _is_closed(self, function: ast.FunctionDef) -> bool:
        """Whether a `__getattr__` raises for every name but those that it compares with strings of this file."""
        *branches, last = function.body
        if isinstance(last, ast.If):
            branches, last = [*branches, last], _last_else(last)
        return isinstance(last, ast.Raise) and all(map(self._is_closed_branch, branches))

    def _is_closed_branch(self, node: ast.stmt) -> bool:
        if not any(isinstance(part, ast.Return) for part in ast.walk(node)):
            return True
        match node:
            case ast.If(test=ast.Compare(ops=[ast.Eq() | ast.In()], comparators=[other]), orelse=orelse):
                values = self.values.get(other.id, [other]) if isinstance(other, ast.Name) else [other]
                written_out = ast.Constant | ast.Dict | ast.List | ast.Tuple | ast.Set
                is_listed = all(isinstance(value, written_out) and _words_of_strings(value) for value in values)
                return is_listed and all(map(self._is_closed_branch, orelse))
        return False


def _define(namespace: Namespace, name: str, origin: str = "") -> None:
    """A name that is bound in two ways has no one origin."""
    namespace.names[name] = origin if namespace.names.get(name, origin) == origin else ""


def _expired_entries(values: Iterable[ast.expr]) -> Iterator[str]:
    """The names in a table of deprecations that have a message and no value left: `{"name": ("message", None)}`."""
    for table in (value for value in values if isinstance(value, ast.Dict)):
        for entry in zip(table.keys, table.values, strict=True):
            match entry:
                case ast.Constant(value=str(name)), ast.Tuple(elts=[ast.Constant(value=str(text)), ast.Constant(None)]):
                    if " " in text:
                        yield name


def _is_enum(node: ast.ClassDef) -> bool:
    return any(dotted(base).endswith(("Enum", "Flag")) for base in node.bases)


def _last_else(node: ast.If) -> ast.stmt:
    if len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
        return _last_else(node.orelse[0])
    return node.orelse[-1] if node.orelse else node


def _is_own_module(node: ast.expr) -> bool:
    """Whether an expression is `sys.modules[__name__]`."""
    if not isinstance(node, ast.Subscript):
        return False
    return dotted(node.value).endswith("sys.modules") and dotted(node.slice) == "__name__"


def _replaces_module(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assign) and any(map(_is_own_module, node.targets))


def _registers_module(node: ast.AST) -> bool:
    """Whether a node puts a module other than its own into sys.modules."""
    if isinstance(node, ast.Call):
        return dotted(node.func).endswith(("sys.modules.update", "sys.modules.setdefault"))
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return dotted(node.value).endswith("sys.modules") and not _is_own_module(node)
    return False


def _changes_import_system(node: ast.Attribute | ast.Name) -> bool:
    if isinstance(node, ast.Name):
        return node.id == "__path__" and isinstance(node.ctx, ast.Store)
    return node.attr == "meta_path" or (
        dotted(node.value) == "__path__" and node.attr in ("append", "extend", "insert")
    )


def _words_of_strings(tree: ast.AST, without: Iterable[ast.AST] = ()) -> set[str]:
    found: set[str] = set()
    skipped = {node for part in without for node in ast.walk(part)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
            if node not in skipped:
                found.update(_WORD.findall(node.value)[:_MOST_WORDS_IN_A_NAME])
    return found

"""Reads what Python code uses, and what a release provides. Nothing that is read is run."""

from envsolve.names.linking import OWN_CODE, MissingName, Site, find_missing, installed_site, public_modules
from envsolve.names.parsing import MAX_SOURCE_BYTES, UnreadableSourceError
from envsolve.names.provides import Lookup, Presence, ReleaseModules, module_at
from envsolve.names.stdlib import in_stdlib, is_stdlib, pythons_with
from envsolve.names.trees import FileTree, FolderTree, MemoryTree
from envsolve.names.uses import FileUses, Use, When, imports_in, uses_in

__all__ = [
    "MAX_SOURCE_BYTES",
    "OWN_CODE",
    "FileTree",
    "FileUses",
    "FolderTree",
    "Lookup",
    "MemoryTree",
    "MissingName",
    "Presence",
    "ReleaseModules",
    "Site",
    "UnreadableSourceError",
    "Use",
    "When",
    "find_missing",
    "imports_in",
    "in_stdlib",
    "installed_site",
    "is_stdlib",
    "module_at",
    "public_modules",
    "pythons_with",
    "uses_in",
]

"""Finds the names that a package misses only inside its functions, such as `np.float`, which no import would show.

Much code in functions is never called, so the evidence must be strong: the name is surely absent now, and it was in
the release that was current when its user came out. A name that an older release does not have yet is no fault: a
package that allows such a release keeps its newer functions from being called there.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from envsolve.errors import SourceError
from envsolve.names import MissingName, Presence, ReleaseModules, Site, UnreadableSourceError, Use, When, uses_in
from envsolve.sources.names import place_at, release_files
from envsolve.workflows.repair.catalog import Catalog
from envsolve.workflows.repair.selection import Member

MOST_FILES = 600  # that one check reads; the smallest packages come first, and a package is read whole or not at all
_NOT_CALLED = re.compile(
    r"(^|/)(conftest|tests?|testing|examples?|benchmarks?|contrib|_?vendor\w*|extern\w*)[/.]|/test_"
)


def uses_in_functions(release: ReleaseModules, module: str) -> list[Use]:
    """What a module's functions use unguarded. It is kept among the release's readings."""
    path = release.files.get(module, "")
    key = f"{path} in functions"
    if key not in release.readings:
        found = []
        with suppress(UnreadableSourceError):
            if path.endswith(".py") and (source := release.tree.read(path)):
                read = uses_in(source, path)
                found = [use for use in read.uses if use.when is When.CALL and use.name not in read.patches]
        release.keep(key, [[use.name, use.module, use.is_import, use.line] for use in found])
    return [
        Use(name, start, is_import, When.CALL, path, line) for name, start, is_import, line in release.readings[key]
    ]


def missing_in_functions(site: Site, needs: Mapping[str, Collection[str]]) -> Iterator[MissingName]:
    """What these packages' functions use and do not find, in the packages that `needs` lists for each."""
    modules = {
        name: [one for one, path in site.releases[name].files.items() if path and not _NOT_CALLED.search(path)]
        for name, needed in needs.items()
        if needed
    }
    left, seen = MOST_FILES, set()
    for name in sorted(modules, key=lambda name: len(modules[name])):
        if (left := left - len(modules[name])) < 0:
            return
        for use in (use for module in modules[name] for use in uses_in_functions(site.releases[name], module)):
            is_needed = any(provider in needs[name] for provider in site.providers(use.top))
            missing = site.check(use, name) if is_needed else None
            if missing and missing.provider in needs[name] and (name, missing.missing) not in seen:
                seen.add((name, missing.missing))
                yield missing


def was_removed(missing: MissingName, user: Member, provider: Member, catalog: Catalog) -> bool:
    """Whether the provider has dropped a name since its user came out. False if the index cannot be asked."""
    try:
        day, files = catalog.released(user), release_files(catalog.index, provider.name)
        if day is None or not files:
            return False
        then = files[place_at(files, day)]
        return then.version < provider.release and catalog.names.has(then, missing.missing) is Presence.YES
    except SourceError:
        return False

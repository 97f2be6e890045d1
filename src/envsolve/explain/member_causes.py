"""Says which package's class or function has changed under the code that uses it, and which releases fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.specifiers import SpecifierSet

from envsolve.database import Database
from envsolve.database.members import MemberChange, changes_of
from envsolve.explain import parties
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.history import ReleaseReader, UseHistory
from envsolve.explain.members import CONSTRUCTORS, MemberError
from envsolve.explain.moves import moving, proving
from envsolve.explain.projects import Projects
from envsolve.explain.suspects import Likeness, Suspect, defining, find_suspects
from envsolve.model.versions import admits, spell

_MOST_READ = 3  # projects whose releases are read for one error
_MOST_NAMED = 3  # projects that one answer names as possible causes


@dataclass
class MemberDiagnoser:
    """Works out the cause of one missing attribute, or one refused call.

    The error does not say whose class it is. So the projects that may have it are read in turn, and one is the cause
    only if some of its releases allow the use and others refuse it. A misspelt name is allowed by none.
    """

    error: MemberError
    projects: Projects
    releases: ReleaseReader
    db: Database

    def diagnose(self) -> Diagnosis | None:
        """The cause; None if nothing shows that the fault lies outside the user's own code."""
        found = self._from_releases() or self._from_suspects() or self._from_caller()
        found = found or self._from_traceback() or self._from_message()
        return found and replace(found, in_packages=bool(parties.being_imported(self.error.frames)))

    def _from_releases(self) -> Diagnosis | None:
        use, read = self.error.use, set[str]()
        for project in self._candidates() if use.definition else ():
            if project in read or len(read) == _MOST_READ or not self.projects.may_offer(project):
                continue
            read.add(project)
            module = self._module if self._module and self.projects.name_of(self._module) == project else ""
            history = self.releases.allowing(project, use, module)
            version = self.projects.version_of(project)
            if history and history.added and self._asks_itself(project):
                older = None if history.removed else SpecifierSet(f"<{history.added}")
                return self._saved_by_another(project, history.bound, older)
            if history and not (version and admits(history.bound, version)):
                return self._between_releases(project, history)
        return None

    def _candidates(self) -> Iterator[str]:
        """The projects that may define the class or function, the likeliest first."""
        if self._module:
            yield self.projects.name_of(self._module)
        listed = self._listed()
        yield from (project for project in listed if project in self._passed)
        frame = next(iter(self.error.frames), None)
        if frame and frame.module and self.projects.may_offer(user := self.projects.name_of(frame.module, frame.file)):
            name = (self.error.use.module or self.error.use.definition).partition(".")[0]
            if origin := self.releases.origin(user, frame.module, name, self.projects.version_of(user)):
                yield self.projects.name_of(origin)
        yield from (one.project for one in self._suspects if one.is_likely and one.likeness is Likeness.SAME)
        yield from listed
        yield from self._passed

    @cached_property
    def _suspects(self) -> list[Suspect]:
        """The projects in which, by the table of changed members, this one came or went."""
        called = [self.projects.name_of(self._module)] if self._module else []
        found = find_suspects(self.error.use, {*called, *self._passed, *self._listed()}, self.db)
        if called:
            found = [suspect for suspect in found if suspect.project in (*called, *self._passed)]
        return [suspect for suspect in found if self.projects.may_be_installed(suspect.project)]

    @cached_property
    def _module(self) -> str:
        """The module through which the failing statement calls, if that is a well-known one."""
        top, dot, rest = self.error.use.module.partition(".")
        module = self.db.module_aliases.get(top, top) + dot + rest
        return module if top and self.projects.is_known(self.projects.name_of(module)) else ""

    @cached_property
    def _named(self) -> str:
        """The project that the statement calls, or else the only one known to have a definition of that name."""
        if self._module:
            return self.projects.name_of(self._module)
        listed = self._listed()
        return listed[0] if len(listed) == 1 else ""

    def _listed(self) -> list[str]:
        return list(filter(self.projects.may_be_installed, defining(self.error.use.definition, self.db)))

    @cached_property
    def _passed(self) -> list[str]:
        return parties.packages_passed(self.error.frames, self.projects)

    def _user_of(self, provider: str) -> str:
        frame = parties.user_frame(self.error.frames, provider, self.projects)
        return self.projects.name_of(frame.module, frame.file) if frame else ""

    def _asks_itself(self, project: str) -> bool:
        """Whether a project's own code misses an attribute of one of its objects."""
        frame = next((frame for frame in self.error.frames if not frame.asks_for_its_caller), None)
        return self.error.is_of_instance and frame is not None and self.projects.name_of(frame.module) == project

    def _saved_by_another(self, provider: str, having: SpecifierSet, older: SpecifierSet | None) -> Diagnosis:
        """A release that asks for an attribute also sets it, so the object was not made by this release.

        `older` are the releases before it came; None if later ones lack it too.
        """
        summary = f"{provider}{spell(having)} has {self.error.use.title}, and this object lacks it. Most often "
        summary += f"it was pickled by {'an older' if older else 'another'} release."
        change = None
        if older:
            change = moving(provider, older, self._user_of(provider), self.projects)
        advice = f"Load it with the {provider} that saved it, or make it again with this one."
        return Diagnosis(id="saved-object", kind="error", summary=summary, advice=advice, change=change)

    def _between_releases(self, provider: str, history: UseHistory) -> Diagnosis:
        user, spec = self._user_of(provider), provider + spell(history.bound)
        subject = self.projects.label(user) if user else "This code"
        summary = f"{subject} {self.error.use.words}. {spec} allows that, and the installed "
        summary += f"{self.projects.label(provider)} does not"
        version, other_user = self.projects.version_of(provider), "another"
        refusing = [version] if version else history.refusing
        if history.added and max(refusing) < history.added:
            summary, other_user = f"{summary}: it is too old", "an older"
        elif history.removed and min(refusing) >= history.removed:
            summary, other_user = f"{summary}: it is too new", "a newer"
        other_way = f", or {other_user} {user}" if user else ", or change the code"
        if self.error.is_of_instance and history.added and not history.removed and not self.error.frames:
            summary += ". Or the object was pickled by such an old release"
        return Diagnosis(
            id="changed-member",
            kind="error",
            summary=f"{summary}.",
            advice=f"Take {spec}{other_way}.",
            change=moving(provider, history.bound, user, self.projects),
        )

    def _from_suspects(self) -> Diagnosis | None:
        """The table is of a few releases, and the error's class may be a namesake. So the cause is only likely."""
        if len(self._suspects) != 1 or not self._suspects[0].is_likely:
            return None
        [suspect] = self._suspects
        if self._is_overridden(suspect):
            where = f"{suspect.use.title}()"
            return self._outdated_override(suspect.changes[-1], where, self._user_of(suspect.project))
        if suspect.newest_allows and self._asks_itself(suspect.project):
            older = SpecifierSet(f"<={suspect.changes[-1].older}")
            return self._saved_by_another(suspect.project, suspect.bound, older)
        return None if self._is_cleared(suspect) else self._of_suspect(suspect)

    def _is_cleared(self, suspect: Suspect) -> bool:
        """Whether the release that ran is one that allows the use."""
        version = self.projects.version_of(suspect.project)
        return version is not None and admits(suspect.bound, version)

    def _is_overridden(self, suspect: Suspect) -> bool:
        """Whether a project has begun to pass a keyword to a method, and a class that derives from its own lacks it."""
        use = suspect.use
        if not (use.keyword and suspect.newest_allows and use.member) or use.member in CONSTRUCTORS:
            return False
        if self._passed[:1] == [suspect.project]:
            return True
        return suspect.likeness is Likeness.OTHER_CLASS and suspect.project not in self._listed()

    def _outdated_override(self, change: MemberChange, where: str, user: str) -> Diagnosis:
        """`where` is the function to which the project added the keyword, as far as that is known."""
        use, project, bound = self.error.use, change.project, SpecifierSet(f"<={change.older}")
        return Diagnosis(
            id="outdated-override",
            kind="general",
            summary=f"{use.title}() does not take {use.keyword}=, which {project} added to {where} after "
            f"{change.older}. Most likely it was written for the older one.",
            advice=f"Add the argument to it, or take {project}{bound}.",
            change=moving(project, bound, user, self.projects),
        )

    def _of_suspect(self, suspect: Suspect) -> Diagnosis:
        provider, user = suspect.project, self._user_of(suspect.project)
        spec = provider + spell(suspect.bound)
        subject = self.projects.label(user) if user else "This code"
        summary = f"{subject} {self.error.use.words}. Most likely that is {provider}'s {suspect.use.title}: {spec} "
        summary += f"allows it, and the installed {self.projects.label(provider)} is "
        summary += "too old." if suspect.newest_allows else "not one of those."
        return Diagnosis(
            id="likely-changed-member",
            kind="general",
            summary=summary,
            advice=f"Take {spec}, or {f'another {user}' if user else 'change the code'}.",
            change=moving(provider, suspect.bound, user, self.projects),
        )

    def _from_caller(self) -> Diagnosis | None:
        """A package has begun to pass a keyword to the user's own function, which hands it on to one that lacks it."""
        keyword, frames = self.error.use.keyword, self.error.frames
        if not keyword or len(frames) < 2 or frames[0].module or not frames[1].module or keyword in frames[0].source:
            return None
        project = self.projects.name_of(frames[1].module)
        changes = changes_of(keyword, self.db.shipped / "members")
        change = next((one for one in changes if one.project == project and one.came), None)
        if change is None:
            return None
        return self._outdated_override(change, "its own functions", user="")

    def _from_traceback(self) -> Diagnosis | None:
        """With no releases to go by, the packages that the call passes through are still the ones that disagree."""
        if not self._passed:
            return None
        use, provider = self.error.use, self._named
        if not provider and len(self._passed) > 1:
            inner, user = self._passed[:2]
            summary = f"{user} calls into {inner}, and there the code {use.words}, which fails. "
            summary += "Most often the two, or a package that they use, are from different times."
        elif provider and (user := self._user_of(provider)):
            summary = f"{self.projects.label(user)} {use.words}, and the installed {self.projects.label(provider)} "
            summary += "does not allow that. Most often the two are from different times."
        else:
            user = self._passed[0]
            summary = f"{self.projects.label(user)} {use.words}, which fails. Most often it and the code that it "
            summary += "works with are from different times."
        return Diagnosis(
            id="changed-interface",
            kind="general",
            summary=summary,
            advice=f"Pin {user} to the release that your code was written for, and take what it needs from the same "
            "time, as a lock does.",
            change=proving(self.projects.specs_keeping(user)),
        )

    def _from_message(self) -> Diagnosis | None:
        """No one package can be named. A keyword still tells of another release; an attribute is as often a slip."""
        use = self.error.use
        fitting = [one for one in self._suspects if one.likeness > Likeness.OTHER_CLASS]
        if use.is_attribute and self.error.frames:  # they are all the user's own
            fitting = []
        possible = [one for one in self._suspects if one.is_likely or one in fitting]
        possible = [one for one in possible if not self._is_cleared(one) and not self._is_overridden(one)]
        is_well_known = any(use.definition in row.names for row in self.db.definitions)
        if not possible and not is_well_known and self._named and (self._module or use.keyword):
            return self._of_named(self._named)
        if not possible and (not use.keyword or is_well_known):
            return None
        summary = f"This code {use.words}, which fails. Unless that is your own code, its package is another release "
        summary += "than the code was written for."
        advice = "Install the release that the code's authors used. In the code's folder, envsolve init locks those."
        if 0 < len(possible) <= _MOST_NAMED:
            titles = [f"{one.project}'s {one.use.title}" for one in possible]
            specs = [one.project + spell(one.bound) for one in possible]
            summary += f" The log does not show whose it is, but {' and '.join(titles)} changed so."
            advice = f"If it is {'that' if len(specs) == 1 else 'one of those'}, take {' or '.join(specs)}. {advice}"
        return Diagnosis(id="unknown-interface", kind="fallback", summary=summary, advice=advice)

    def _of_named(self, provider: str) -> Diagnosis:
        """The statement or the name shows whose it is, though no release was found that allows the use."""
        return Diagnosis(
            id="unknown-interface",
            kind="fallback",
            summary=f"This code {self.error.use.words}, which fails. Most likely that is {provider}'s; then "
            "it is a slip, or the code was written for another release or a fork of it.",
            advice=f"Install the {provider} that its authors used. In the code's folder, envsolve init locks that.",
        )

"""The two packages between which a name is missing."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from envsolve.explain import parties
from envsolve.explain.missing import MissingInLog
from envsolve.explain.projects import Projects
from envsolve.explain.traceback import Frame


@dataclass
class Sides:
    """The user, which wants a name, and the provider, which lacks it. `values` are what the log's clues give there."""

    missing: MissingInLog
    values: Mapping[str, str]
    projects: Projects

    @cached_property
    def provider_file(self) -> str:
        """The path from site-packages at which the error shows the module, or else its traceback the package."""
        if self.missing.path:
            return Frame(self.missing.path, "", "").file
        top = self.missing.top
        return next((frame.file for frame in self.missing.frames if frame.file.startswith(f"{top}/")), "")

    @cached_property
    def provider(self) -> str:
        """The project that should have the name."""
        return self.projects.name_of(self.missing.dotted, self.provider_file)

    @property
    def provider_is_installed(self) -> bool:
        """Whether the module is a package's, and not one of the user's own."""
        return bool(self.provider_file) or self.projects.is_known(self.provider)

    @cached_property
    def user_frame(self) -> Frame | None:
        """The frame of the package that wants the name."""
        return parties.user_frame(self.missing.frames, self.provider, self.projects)

    @property
    def is_in_build(self) -> bool:
        """Whether the error happened while a package was being built."""
        return any(frame.path.endswith("setup.py") or "build_meta" in frame.path for frame in self.missing.frames)

    @cached_property
    def user(self) -> str:
        """The project that wants the name; empty if that is the user's own code."""
        if "package" in self.values and (self.is_in_build or not (self.missing.frames or self.missing.path)):
            return self.values["package"]
        if self.user_frame:
            return self.projects.name_of(self.user_frame.module, self.user_frame.file)
        if "importer" in self.values and not self.missing.frames:
            importer = self.projects.name_of(self.values["importer"])
            return "" if importer == self.provider else importer
        return ""

    @property
    def is_within_provider(self) -> bool:
        """Whether a package fails to find a module of its own, or a name of its own that it imports."""
        frame = next(iter(self.missing.frames), None)
        if frame is None or not frame.module or frame.asks_for_its_caller:
            return False
        if self.missing.name and not frame.is_importing and not self.missing.is_relative_import:
            return False
        return self.projects.name_of(frame.module, frame.file) == self.provider

    @property
    def is_within_checkout(self) -> bool:
        """Whether a package wants a part of itself, and lies outside any environment."""
        frames, top = self.missing.frames, self.missing.top
        within = list(takewhile(lambda frame: not frame.file and f"/{top}/" in f"/{frame.path}", frames))
        if within and self.missing.is_relative_import:
            return True
        return any(frame.path.endswith("/__init__.py") for frame in within)

    @property
    def uses(self) -> str:
        """The start of a summary: "timm 0.3.2 uses torch._six.container_abcs"."""
        subject = self.projects.label(self.user) if self.user else "This code"
        names = self.missing.imported_with_it
        wanted = names[0] if not self.missing.name and len(names) == 1 else self.missing.dotted
        return f"{subject} uses {wanted}"

    def user_specs(self) -> tuple[str, ...]:
        """The user at the release that failed, if a command may name it."""
        return self.projects.specs_keeping(self.user)

    def provider_specs(self) -> tuple[str, ...]:
        """The provider, if a command may name it."""
        return (self.provider,) if self.projects.may_offer(self.provider) else ()

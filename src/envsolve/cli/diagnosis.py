"""audit, explain and matrix: the commands that lock nothing."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from envsolve import inputs
from envsolve.cli.options import arguments_of, database_of
from envsolve.database.schema import run_table
from envsolve.model import Arguments, Finding
from envsolve.report import json_results, markdown
from envsolve.report.terminal import Terminal, columns

if TYPE_CHECKING:
    from envsolve.audit import Subject
    from envsolve.audit.readers.listing import Listing
    from envsolve.database import Database
    from envsolve.explain import Cause


def _arguments(options: Namespace) -> Arguments:
    if not options.detect:
        return arguments_of(options)
    from envsolve.project.jobs import with_machine

    return with_machine(arguments_of(options))


def _inspected(subject: Subject, options: Namespace, out: Terminal, notes: list[str]) -> list[Finding]:
    """What reading the wheels finds. Those that could not be checked are added to `notes`."""
    from envsolve.workflows.inspect import inspect, user_indexes

    index = user_indexes(arguments_of(options), subject.db, offline=options.offline)
    with closing(index.http), out.progress() as progress:
        found = inspect(subject, index, progress)
    if found.unchecked:
        notes.append(
            f"Not checked, since their binaries could not be found or read whole: {', '.join(found.unchecked)}"
        )
    return found.findings


def _left_unchecked(listing: Listing, db: Database, *, inspect: bool) -> list[str]:
    """A note for each part of a listing that audit cannot judge."""
    notes = []
    if not inspect and not any(db.name_of(package) == db.root for package in listing.packages):
        notes.append(f"No {db.root} is pinned for {listing.label}, so it was not checked against GPUs or drivers.")
    if listing.unpinned:
        notes.append(f"Not pinned, so not audited: {', '.join(listing.unpinned)}")
    return notes


def run_audit(options: Namespace, out: Terminal) -> int:
    from envsolve.audit import Subject, audit
    from envsolve.audit.readers import read_environments

    db, arguments = database_of(options), _arguments(options)
    targets = inputs.parse_targets(arguments, db)
    listings = read_environments(options.path, db, [target.platform for target in targets if arguments.platforms])
    found: list[tuple[str, Finding]] = []
    notes = []
    for listing in listings:
        if listing.platform not in db.platforms:
            notes.append(f"{listing.label} was not audited: the database does not cover that platform.")
            continue
        notes += _left_unchecked(listing, db, inspect=options.inspect)
        target = replace(targets[0], platform=listing.platform)
        subject = Subject(packages=listing.packages, target=target, db=db, python=listing.python, label=listing.variant)
        found += [(listing.label, finding) for finding in audit(subject)]
        if options.inspect:
            found += [(listing.label, finding) for finding in _inspected(subject, options, out, notes)]
    findings = _merged(found, len(listings))
    _show_audit(findings, notes, out, has_machine=bool(targets[0].gpus or targets[0].driver))
    return int(bool(findings))


def _merged(found: list[tuple[str, Finding]], listings: int) -> list[dict[str, str]]:
    """Each finding once, as JSON. `found` has its listing's label, which is shown unless every listing has it."""
    labels: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for label, finding in found:
        labels.setdefault(tuple(json_results.of_finding(finding).items()), []).append(label)
    findings = []
    for items, own in labels.items():
        findings.append(shown := dict(items))
        if len(own) < listings:
            shown["summary"] += f" ({'; '.join(own)})"
    return findings


def _show_audit(findings: list[dict[str, str]], notes: list[str], out: Terminal, *, has_machine: bool) -> None:
    out.result({"findings": findings, "notes": notes})
    for finding in findings:
        out.item(finding["summary"], f"{finding['package']}: ", always=True)
        out.say(f"  fix: {finding['fix']}", always=True)
    verdict = f"{len(findings)} found." if findings else "Nothing found."
    if not has_machine:
        verdict += " Give --gpu and --driver to check it against a machine."
    out.say(*notes, verdict)


def run_explain(options: Namespace, out: Terminal) -> int:
    from envsolve.explain import explain, read_log, repair_command
    from envsolve.workflows.explain import open_releases, read_prefix

    db, text = database_of(options), read_log(options.log)
    prefix = read_prefix(options.prefix) if options.prefix else None
    with ExitStack() as stack:

        @cache
        def progress() -> Callable[[str], None]:
            """Started by the first look-up, since most logs need none and a spinner is slow to load."""
            return stack.enter_context(out.progress())

        arguments = arguments_of(options)
        with open_releases(arguments, db, lambda step: progress()(step), offline=options.offline) as releases:
            causes = explain(text, db, prefix=prefix, releases=releases)
    notes = []
    if releases.problem and not options.offline:
        notes.append(f"The releases could not be read, so this is what the log alone shows: {releases.problem}")
    repair = repair_command(prefix) if prefix else ""
    out.result({"causes": list(map(json_results.of_cause, causes)), "notes": notes, "repair": repair})
    _show_causes(causes, notes, repair, out)
    return int(not causes)


def _show_causes(causes: list[Cause], notes: list[str], repair: str, out: Terminal) -> None:
    for place, cause in enumerate(causes):
        out.item(cause.summary, "Also:  " if place else "Cause: ", always=True)
        out.say(f"Line:  {cause.line}", always=True)
        out.item(cause.advice, "Fix:   ", always=True)
        out.say(f"         {cause.command}\n" if cause.command else "", always=True)
    if not causes:
        out.say("Nothing in this log is known to the database.", always=True)
    if not causes and not repair:
        out.say("If the code works elsewhere, try other releases against it: envsolve repair --prove-with COMMAND")
    for note in notes:
        out.item(note, "Note:  ")
    if any(cause.repair for cause in causes):
        out.say("Or mend the environment in place:", f"         {repair}", always=True)
    elif repair:
        heading = "To try other releases against the command that failed, and mend the environment in place:"
        out.say(heading, f"         {repair} --prove-with COMMAND", always=True)


def run_matrix(options: Namespace, out: Terminal) -> int:
    from envsolve.workflows.matrix import combinations

    db = database_of(options)
    if options.verified:
        out.result({"runs": list(map(run_table, db.runs))})
        rows = markdown.run_rows(db.runs)
    else:
        request = inputs.build_request(_arguments(options), db)
        found = [row for target in request.targets for row in combinations(replace(request, targets=(target,)), db)]
        values = list(map(json_results.of_combination, found))
        out.result({"combinations": values})
        cells = ([", ".join(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in values)
        rows = [tuple(values[0]) if values else (), *map(tuple, cells)]
    if len(rows) == 1:
        out.say("No known combination fits. Locking the same request says why, and offers the nearest.", always=True)
        return 1
    out.say(*(markdown.table(rows) if options.format == "markdown" else columns(rows)), always=True)
    return 0

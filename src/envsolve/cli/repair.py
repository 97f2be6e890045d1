"""repair."""

import shlex
import sys
from argparse import Namespace
from contextlib import nullcontext
from typing import Any

from envsolve.cli.options import arguments_of, database_of
from envsolve.environment.apply import alone_in
from envsolve.environment.prefix import Prefix
from envsolve.errors import InputError
from envsolve.report import repair as report
from envsolve.report.reasons import counted
from envsolve.report.terminal import Terminal
from envsolve.workflows.repair import Repair, open_repair
from envsolve.workflows.repair.backup import Backups
from envsolve.workflows.repair.places import prefix_to_repair
from envsolve.workflows.repair.planning import RepairPlan


def run_repair(options: Namespace, out: Terminal) -> int:
    """Exits with 0 if the environment is sound at the end, or has been restored, and with 1 if not."""
    if options.undo and (options.dry_run or options.keep or options.prove_with):
        raise InputError("--undo restores everything at once, so it takes no --dry-run, --keep or --prove-with")
    if options.prove_with is not None and not options.prove_with.strip():
        raise InputError("--prove-with: the command is empty")
    prefix = prefix_to_repair(options.prefix)
    with nullcontext() if options.dry_run else alone_in(prefix.path, wait=False):
        if options.undo:
            return _undo(prefix, options, out)
        if (backups := Backups(prefix)).is_interrupted:
            if options.dry_run or not options.yes:
                out.result({"status": "interrupted", "prefix": prefix.path})
                out.say("A repair was interrupted, and may have left packages half changed.", always=True)
                out.say(f"Put them back first: {_command(options, '--undo')}", always=True)
                return 1
            backups.undo()
            out.say("Put back what an interrupted repair had changed.")
        db = database_of(options)
        with open_repair(prefix.reread(), arguments_of(options), db, options.keep, offline=options.offline) as repair:
            result = _repair(repair, options, out)
    out.result(result)
    return int(result["status"] not in ("sound", "repaired"))


def _repair(repair: Repair, options: Namespace, out: Terminal) -> dict[str, Any]:
    """Shows each step as it ends. Gives the command's JSON."""
    place = options.prefix or repair.prefix.path
    with out.progress() as progress:
        diagnosis = repair.diagnose(progress, options.prove_with or "")
    if diagnosis.faults:
        report.show_faults(out, f"{place} has {counted(len(diagnosis.faults), 'fault')}:", diagnosis.faults)
    report.show_oddities(out, diagnosis)
    plan, has_consent = _agreed_plan(repair, options, out)
    result = {"status": "planned", "prefix": repair.prefix.path, **report.of_plan(diagnosis, plan)}
    result["remaining"] = result["faults"]
    if not plan.commands:
        if not diagnosis.faults:
            out.say(f"{place} is sound. Nothing was changed.")
        if not diagnosis.faults and not diagnosis.command:
            out.say(f"If your code still fails, give its command: {_command(options, '--prove-with')} COMMAND")
        return result | {"status": "unrepairable" if diagnosis.faults else "sound"}
    if options.dry_run or not has_consent:
        out.say("", f"Nothing was changed.{'' if options.dry_run else ' To apply the plan, add --yes.'}", always=True)
        return result
    return result | _apply(repair, options, out)


def _apply(repair: Repair, options: Namespace, out: Terminal) -> dict[str, Any]:
    """Applies the plan, and shows how that ended. Gives the keys of the JSON that this changes."""
    place, undo = options.prefix or repair.prefix.path, _command(options, "--undo")
    with out.progress() as progress:
        applied = repair.apply(progress)
    out.say("")
    if applied.is_put_back:
        report.show_faults(out, "With these changes the check was no better:", applied.after.faults)
        out.say(f"So {place} was put back as it was.", always=True)
        return {"status": "put-back", "caused": list(map(report.of_fault, applied.after.faults))}
    if left := applied.after.faults:
        report.show_faults(out, f"{place} is better, and still has {counted(len(left), 'fault')}:", left)
        out.say(f"To go back: {undo}")
        return {"status": "improved", "remaining": list(map(report.of_fault, left))}
    out.say(f"{place} is repaired. To go back: {undo}")
    return {"status": "repaired", "remaining": []}


def _agreed_plan(repair: Repair, options: Namespace, out: Terminal) -> tuple[RepairPlan, bool]:
    """The plan as it was last shown, and whether the user agreed to it. No release is fetched or run before a yes."""
    with out.progress() as progress:
        plan = repair.plan(progress, may_download=options.yes)
    report.show_plan(out, plan, may_download=options.yes)
    if options.yes or not (plan.commands or plan.is_guess):
        return plan, options.yes
    question = "Apply the plan?" if plan.commands else "Download other releases, and try them in a copy?"
    if not _says_yes(question, options, out):
        return plan, False
    with out.progress() as progress:
        tried = repair.plan(progress, may_download=True)
    if tried.commands and tried.commands == plan.commands:
        return tried, True
    out.say("", "Trying releases in a copy has changed the answer.", always=True)
    report.show_plan(out, tried, may_download=True)
    return tried, bool(tried.commands) and _says_yes("Apply this plan?", options, out)


def _says_yes(question: str, options: Namespace, out: Terminal) -> bool:
    if options.dry_run or out.as_json or not (sys.stdin and sys.stdin.isatty()):
        return False
    sys.stdout.flush()
    print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _undo(prefix: Prefix, options: Namespace, out: Terminal) -> int:
    changes = report.of_undo(Backups(prefix).undo())
    out.result({"status": "undone", "prefix": prefix.path, "changes": changes})
    out.say(f"{options.prefix or prefix.path} is as it was before the last repair:")
    out.say(*(f"  {report.describe(one['name'], one['from'], one['to'])}" for one in changes))
    return 0


def _command(options: Namespace, flag: str) -> str:
    return shlex.join(["envsolve", "repair", *([str(options.prefix)] if options.prefix else []), flag])

"""The command line's grammar and help."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from envsolve.cli.grammar import Grammar
from envsolve.cli.verbs import refuse_commands

FORMATS = (
    "conda-lock.yml",
    "environment.yml",
    "pylock.toml",
    "requirements.txt",
    "install.sh",
    "explicit.txt",
    "Dockerfile",
    "apptainer",
)
COMMANDS = {
    "lock": "lock a stack (the default command)",
    "init": "start a project: write a manifest, and lock it",
    "add": "add packages to the manifest, and lock",
    "remove": "take packages out of the manifest, and lock",
    "sync": "lock if the lock is stale, and bring the project's environment to it",
    "run": "sync, then run a command in the environment",
    "target": "add, remove or list the machines that the manifest is locked for",
    "refresh": "move a lock to the newest versions that fit",
    "why": "say who requires a locked package, and what holds it back",
    "install": "make an environment from a lock",
    "pack": "gather a lock's files, to install with no network",
    "verify": "check that an environment really works",
    "repair": "mend a broken venv or conda environment with the fewest changes",
    "audit": "check anyone's lock or environment against a machine",
    "explain": "name the cause in the log of a failed build, install or import",
    "matrix": "list the known combinations that fit",
    "cache": "show, prune or clean the cache",
    "db": "check, update, verify or teach the constraint database",
}
_EXAMPLES = """examples:
  envsolve torch=1.13 cuda=11.2              the CUDA that nvidia-smi or `module load` shows
  envsolve torch torchvision --gpu V100 --driver 535.161
  envsolve torch=1.13.1 cuda=11.2 bmtrain    its wheel and one NCCL, nothing compiled
  envsolve jax torch=none --gpu H100         any framework, in the build for that GPU
  envsolve -f environment.yml --gpu A100     lock an old file for this GPU
  envsolve                                   every target in envsolve.toml or pyproject.toml

specs:
  torch=1.13 is a prefix; ==, >=, ~=, extras and +cu118 are as in pip (quote < and > from the shell).
  python=, cuda=, nccl= and backend= describe the stack. cuda==11.2 takes that CUDA alone, cuda=none the CPU.
  rocm=6.4 is for AMD's GPUs. torch is implied, and torch=none leaves it out.

commands (each has its own --help):
{commands}

exit codes:
  0 done   1 no solution, stale lock, or findings   2 bad input   3 a source or the system failed
"""


def _format(name: str) -> str:
    """A format's full name. Its ending may be left out, as in --format conda-lock."""
    return next((known for known in FORMATS if name.lower() in (known.lower(), known.partition(".")[0])), name)


def _lock(parser: Grammar) -> None:
    parser.description = "Locks a GPU training stack that works on the machine it is for, with nothing to compile."
    parser.epilog = _EXAMPLES.format(commands="\n".join(f"  {name:9}{what}" for name, what in COMMANDS.items()))
    parser.usage = "envsolve [lock] SPEC... [-f FILE]... [options]\n       envsolve COMMAND ..."
    _request(parser)
    parser.flag("--check", help="exit 1 if the lock and its inputs disagree; offline, and writes nothing")
    parser.flag("--version", help="print envsolve's version")
    parser.add_argument("--completion", choices=("bash", "zsh", "fish"), help="print a shell's completion script")


def _request(parser: Grammar) -> None:
    """The options that lock and init share."""
    parser.specs()
    parser.files()
    parser.many("--group", metavar="NAME", help="a dependency group of a pyproject.toml")
    parser.many("--override", metavar="SPEC", help="use this in place of what the files say of that package")
    parser.many("--without", metavar="NAME", help="leave out a package that the files name")
    parser.output()
    about = f"print one file, and write nothing: {', '.join(FORMATS)}"
    parser.add_argument("--format", type=_format, choices=FORMATS, metavar="NAME", help=about)
    parser.flag("--force", help="overwrite files that envsolve did not write")
    parser.allow_build()
    parser.exclude_newer()
    parser.add_argument("--as-of", metavar="DATE|now", help="prefer that day's releases; pins and GPUs still win")
    parser.prove()
    parser.flag("--no-dating", help="take the newest releases, also beside old ones")
    parser.target()


def _add(parser: Grammar) -> None:
    parser.specs()
    parser.allow_build()
    parser.prove()
    _editing(parser)


def _remove(parser: Grammar) -> None:
    parser.add_argument("names", nargs="+", metavar="NAME", help="a package, or a folder's path")
    _editing(parser)


def _editing(parser: Grammar) -> None:
    parser.one_target()
    parser.add_argument("--group", dest="into", metavar="NAME", help="a dependency group, such as dev")
    parser.output()


def _sync(parser: Grammar) -> None:
    parser.add_argument(
        "prefix", nargs="?", type=Path, metavar="PREFIX", help="the environment's folder (.envsolve/env)"
    )
    parser.prove()
    _syncing(parser)


def _run(parser: Grammar) -> None:
    parser.usage = "envsolve run [options] -- COMMAND...\n       envsolve run [options] SCRIPT.py [ARGUMENT]..."
    parser.flag("--no-sync", help="run in the environment as it is")
    _syncing(parser)


def _syncing(parser: Grammar) -> None:
    parser.one_target()
    parser.groups()
    parser.flag("--locked", help="exit 1 if the lock is stale, and do not lock")
    parser.output()
    parser.wheelhouse()


def _target(parser: Grammar) -> None:
    parser.add_argument("action", choices=("add", "remove", "list"))
    parser.add_argument("name", nargs="?", metavar="NAME", help="the target's name, such as laptop")
    parser.add_argument("specs", nargs="*", metavar="SPEC", help="add: what this target alone needs, such as cuda=none")
    parser.output()
    parser.target()


def _refresh(parser: Grammar) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="move only these; torch stays unless it is named")
    parser.output()
    parser.flag("--dry-run", help="show the change, and leave the lock as it is")
    parser.add_argument("--summary", type=Path, metavar="FILE", help="write Markdown for a pull request")
    parser.flag("--force", help="overwrite generated files that were edited")
    parser.exclude_newer()
    parser.prove()


def _why(parser: Grammar) -> None:
    parser.add_argument("name", metavar="NAME", help="a package in the lock")
    parser.output()
    parser.one_target()


def _prefix(parser: Grammar) -> None:
    parser.add_argument("prefix", type=Path, metavar="PREFIX", help="the environment's folder")


def _verify(parser: Grammar) -> None:
    _prefix(parser)
    parser.flag("--job", help="check a whole job: start this once for each rank, by srun, mpiexec or torchrun")
    about = "with --job: how long to wait for the other ranks (120)"
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help=about)


def _install(parser: Grammar) -> None:
    _prefix(parser)
    _of_one_lock(parser)


def _pack(parser: Grammar) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where to gather the files")
    parser.add_argument("--platform", dest="for_platform", metavar="NAME", help="one of the lock's; else its first")
    _of_one_lock(parser)


def _of_one_lock(parser: Grammar) -> None:
    parser.output()
    parser.one_target()
    parser.groups()
    parser.wheelhouse()


def _audit(parser: Grammar) -> None:
    about = "a lock of conda-lock, pip, uv, pixi, Poetry or PDM; pinned requirements; or an environment"
    parser.add_argument("path", type=Path, metavar="FILE|PREFIX", help=about)
    parser.flag("--inspect", help="also read each wheel's binaries, from your indexes; runs none of them")
    parser.target()


def _repair(parser: Grammar) -> None:
    about = "a venv or a conda environment; else the active one"
    parser.add_argument("prefix", nargs="?", type=Path, metavar="PREFIX", help=about)
    parser.many("--keep", metavar="NAME", help="do not change this package")
    about = "a quick command that has to work, such as 'python demo.py'; it is run many times"
    parser.add_argument("--prove-with", metavar="COMMAND", help=about)
    parser.flag("--dry-run", help="show the plan, and change nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="apply the plan without asking")
    parser.flag("--undo", help="restore the state before the last repair; needs no network")
    parser.target()


def _explain(parser: Grammar) -> None:
    parser.add_argument("log", nargs="?", default="-", metavar="LOG", help="a file, or - for standard input")
    about = "the environment in which the error happened, to read its versions"
    parser.add_argument("--in", dest="prefix", type=Path, metavar="PREFIX", help=about)


def _matrix(parser: Grammar) -> None:
    parser.add_argument("specs", nargs="*", metavar="SPEC")
    parser.add_argument("--format", choices=("text", "markdown"), default="text")
    parser.flag("--verified", help="list the recorded runs of db verify instead")
    parser.target()


def _cache(parser: Grammar) -> None:
    parser.description = (
        "dir, size: where the cache is, and how large. prune: remove the packages that no environment shares.\n"
        "clean: remove everything. Both keep the wheels that were built here."
    )
    parser.add_argument("action", choices=("dir", "size", "prune", "clean"))
    parser.flag("--built-wheels", help="prune, clean: remove those too")


def _db(parser: Grammar) -> None:
    parser.description = (
        "check: validate the files. update: read new builds. verify: install and run stacks.\n"
        "learn: prove libraries at their older releases, and write what mends them as rules."
    )
    parser.add_argument("action", choices=("check", "update", "verify", "learn"))
    parser.add_argument("items", nargs="*", metavar="ITEM", help="update: these packages; else a file of requests")
    parser.add_argument("--shard", default="1/1", metavar="N/COUNT", help="verify, learn: only this share of them")
    parser.flag("--again", help="verify, learn: also the requests that have a record")
    parser.wheelhouse()


# Each command's options, and an example of its arguments.
_GRAMMARS: dict[str, tuple[Callable[[Grammar], None], str]] = {
    "lock": (_lock, ""),
    "init": (_request, "torch transformers --gpu A100 --driver 535.161"),
    "add": (_add, "peft 'datasets>=3'"),
    "remove": (_remove, "peft"),
    "sync": (_sync, "--group dev"),
    "run": (_run, "-- python train.py"),
    "target": (_target, "add cluster --gpu A100 --driver 535.161"),
    "refresh": (_refresh, "transformers --summary changes.md"),
    "why": (_why, "fsspec"),
    "install": (_install, "./env"),
    "pack": (_pack, "./offline"),
    "verify": (_verify, "./env"),
    "repair": (_repair, ".venv --keep torch"),
    "audit": (_audit, "uv.lock --gpu V100 --driver 535.161"),
    "explain": (_explain, "build.log"),
    "matrix": (_matrix, "torch=2.4 xformers --gpu A100"),
    "cache": (_cache, "prune"),
    "db": (_db, "verify --shard 1/4"),
}


def grammar(name: str) -> Grammar:
    """The parser of one command."""
    fill, example = _GRAMMARS[name]
    about = COMMANDS[name][0].upper() + COMMANDS[name][1:]
    parser = Grammar("" if name == "lock" else name, f"{about}.", f"example:\n  envsolve {name} {example}")
    fill(parser)
    parser.common()
    return parser


def _first_word(argv: Sequence[str], names: Iterable[str]) -> int:
    """The place of the first word that is no option of these commands, nor an option's value."""
    parsers = map(grammar, names) if argv and argv[0].startswith("-") else ()
    take_values = {option for parser in parsers for option in parser.options_with_values()}
    place = 0
    while place < len(argv) and argv[place].startswith("-") and argv[place] != "--":
        place += 2 if argv[place] in take_values else 1
    return place


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """The options of a command line. Their `argv` is the same line, with the command before any option."""
    place, name, rest = _first_word(argv, COMMANDS), "lock", list(argv)
    if place < len(argv) and argv[place] in COMMANDS:
        name = rest.pop(place)
        argv = [name, *rest]
    else:
        refuse_commands(argv[place : place + 1], COMMANDS)  # before another tool's options are called unknown
    options = argparse.Namespace(command=name, argv=tuple(argv))
    if name == "run":  # the rest is another program's
        place = _first_word(rest, [name])
        rest, words = rest[:place], rest[place:]
        options.words = words[1:] if words[:1] == ["--"] else words
    grammar(name).parse_intermixed_args(rest, options)
    refuse_commands(vars(options).get("specs", ()), COMMANDS)
    return options

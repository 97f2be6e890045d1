"""Breaks working environments as users do, and counts how many `envsolve repair` mends, and with how many changes.

    repair.py                          the 30 cases of breakages.toml, in an order drawn with seed 1
    repair.py --set other              its other kinds of breakage
    repair.py --set calls --prove      faults that only a call shows; repair is given the code, with --prove-with
    repair.py --results FILE 3 17      only these cases; with --results, a run that was cut short goes on

A case counts only if its code works before the command and fails after it. It is mended if repair exits with 0
and the code works again. --undo must then give back the broken versions. conda's cases need micromamba on PATH.
"""

import argparse
import json
import os
import random
import resource
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from envsolve.environment.prefix import Prefix

CASES = tomllib.loads(Path(__file__).with_name("breakages.toml").read_text())["case"]
ENVSOLVE = [sys.executable, "-m", "envsolve"]


def run(command, folder, *, check=True):
    variables = os.environ | {"MPLBACKEND": "agg"}
    done = subprocess.run(list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True)
    if check and done.returncode:
        raise RuntimeError(f"{shlex.join(map(str, command))}: {done.stderr[-400:]}")
    return done


def pip(case, env, arguments):
    """The command by which this case's user runs pip."""
    if case["maker"] == "uv":
        return [find_uv_bin(), "pip", arguments[0], "--python", env, *arguments[1:]]
    quick = ["--no-compile"] if arguments[0] == "install" else ["--yes"]
    return [env / "bin/python", "-m", "pip", *arguments, *quick]


def micromamba(env, arguments):
    channel = [] if arguments[0] == "remove" else ["--channel", "conda-forge"]
    return ["micromamba", *arguments, "--yes", "--quiet", "--prefix", env, *channel]


def make(case, env):
    folder, packages = env.parent, case["packages"].split()
    if case["maker"] == "conda":
        run(micromamba(env, ["create", "python=3.11", "pip", "--no-pyc", *packages]), folder)
        if case.get("pip"):
            run(pip(case, env, ["install", *case["pip"].split()]), folder)
        return
    # The versions of the day are constraints, so that only the named packages are marked as installed by name.
    (folder / "wanted.txt").write_text("\n".join(packages))
    day = ["--exclude-newer", case["day"], "--python", sys.executable, "--no-header"]
    run([find_uv_bin(), "pip", "compile", "wanted.txt", "-o", "day.txt", *day], folder)
    maker = (
        [find_uv_bin(), "venv", "--python", sys.executable] if case["maker"] == "uv" else [sys.executable, "-m", "venv"]
    )
    run([*maker, env], folder)
    run(pip(case, env, ["install", *packages, "-c", "day.txt"]), folder)


def break_it(case, env):
    words = case["command"].split()
    if words[0] == "delete":
        for path in env.glob(f"lib/python3.11/site-packages/{words[1]}"):
            path.unlink()
    else:
        run(micromamba(env, words[1:]) if words[0] == "conda" else pip(case, env, words), env.parent)


def versions(env):
    """By name. A wheel that replaces conda's package counts as a change of that one package."""
    prefix = Prefix(env)
    found = {one.key: (one.version, one.record.get("build")) for one in prefix.conda_packages}
    for one in prefix.pip_packages:
        owner = prefix.conda_owner(one.name)
        found[owner.key if owner else one.name] = (one.version, "pip")
    return found


def changed(before, after):
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def works(case, env):
    return run([env / "bin/python", "-c", case["use"]], env.parent, check=False).returncode == 0


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(case, env, *, prove):
    make(case, env)
    if not works(case, env):
        return {"invalid": "it did not work before the command"}
    working = versions(env)
    break_it(case, env)
    if works(case, env):
        return {"invalid": "the command did not break it"}
    broken, start = versions(env), cpu_seconds()
    (env.parent / "use.py").write_text(case["use"])
    flags = ["--prove-with", "python use.py"] if prove else []
    done = run([*ENVSOLVE, "repair", env, "--yes", "--json", *flags], env.parent, check=False)
    cpu, said = cpu_seconds() - start, json.loads(done.stdout or "{}")
    reinstalled = [one["name"] for one in said.get("changes", ()) if one["from"] == one["to"]]
    result = {
        "mended": done.returncode == 0 and works(case, env),
        "changed": sorted({*(name.removeprefix("conda::") for name in changed(broken, versions(env))), *reinstalled}),
        "taking_back": len(changed(working, broken)),
        "cpu": round(cpu),
        "said": said or done.stderr[-2000:],
    }
    if said.get("status") in ("repaired", "improved"):
        run([*ENVSOLVE, "repair", env, "--undo", "--offline"], env.parent)
        result["undone"] = versions(env) == broken and not works(case, env)
    return result


def show(number, case, result):
    title = f"{number:2} {case['maker']:5} {case['packages']} {case.get('pip', '')} | {case['command']}"
    if "invalid" in result:
        print(f"{title} | invalid: {result['invalid']}", flush=True)
        return
    verdict = "mended" if result["mended"] else "NOT MENDED"
    counts = f"smallest {case['smallest']}, taking back {result['taking_back']}"
    print(f"{title} | {verdict}: {' '.join(result['changed'])} ({counts}) | {result['cpu']} s", flush=True)


def summarise(results):
    valid = {number: result for number, result in results.items() if "invalid" not in result}
    mended = {number: result for number, result in valid.items() if result["mended"]}
    smallest = {number: CASES[number]["smallest"] for number in mended}
    at_best = sum(len(result["changed"]) <= smallest[number] for number, result in mended.items())
    print(f"Mended {len(mended)} of {len(valid)}; undone {sum(bool(r.get('undone')) for r in mended.values())}.")
    print(
        f"Changed {sum(len(result['changed']) for result in mended.values())} packages; "
        f"no repairs could change fewer than {sum(smallest.values())}, "
        f"and taking the commands back changes {sum(result['taking_back'] for result in mended.values())}. "
        f"{at_best} are surely the smallest."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("numbers", nargs="*", type=int)
    parser.add_argument("--set", default="first")
    parser.add_argument("--prove", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--results", type=Path)
    options = parser.parse_args()
    numbers = options.numbers or [number for number, case in enumerate(CASES) if case["set"] == options.set]
    random.Random(options.seed).shuffle(numbers)
    lines = options.results.read_text().splitlines() if options.results and options.results.exists() else []
    results = dict(map(json.loads, lines))
    for number in numbers:
        if number not in results:
            with TemporaryDirectory() as folder:
                try:
                    results[number] = measure(CASES[number], Path(folder, "env"), prove=options.prove)
                except RuntimeError as error:
                    results[number] = {"invalid": str(error)}
            if options.results:
                with options.results.open("a") as file:
                    print(json.dumps([number, results[number]]), file=file)
        show(number, CASES[number], results[number])
    summarise({number: results[number] for number in numbers})


if __name__ == "__main__":
    main()

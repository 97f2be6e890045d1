"""The words for why a solve chose, noted or refused something."""

_GENERAL = {
    "stated": "{text}",
    "all": "{whys:semi}",
    "of-build": "{build}: {why}",
    "of-package": "{name}: {why}",
    "on-platform": "On {platform}: {why}",
    "asked": "you asked for {name}{bound}",
    "rule-needs": "{name}{bound} is needed: {text}",
    "rule-holds": "{name}{bound}: {text}",
    "needs": "{name} needs {other}{bound}",
    "rule-excludes": "no {name}{bound} will do: {text}",
    "release-needs": "{name} {version} needs {other}{bound}",
    "gpus": "{gpus:and}",
    "driver": "driver {driver}",
    "glibc": "glibc {glibc}",
    "sources": "the sources {sources}",
    "exclude-newer": "--exclude-newer {date}",
    "kind-on": "{wanted} on {platform}",
}

# Why no stack fits a root.
_STACKS = {
    "backend-needs": "backend={backend} needs {library}, and {where} has none.",
    "driver-below-request": "CUDA {major} needs driver {floor} or newer, and yours is {driver}.",
    "every-release-refuses": "no {name}{bound} goes with it: {text}",
    "needs-a-framework": "{name} is built for {framework}, which {framework}=none leaves out",
    "needs-cuda": "{name} needs a CUDA build[[ of {framework}]]",
    "does-not-compile": "{name}{bound} does not compile here: {text}",
    "compiles-against-another": "{name} compiles against conda-forge's {library}, and this {framework} brings another",
    "no-known-wheel": (
        "no wheel of {name}{bound} is known for {on}"
        "[[; conda-forge's binaries of it go only with conda-forge's {framework}]]"
    ),
    "wheel-pythons": "{build} has wheels for Python {pythons:span}",
    "root-pythons": "it exists for python {pythons:span}",
    "pythons-spent": "each Python that fits has failed already",
    "pin-against-rule": "you asked for {name}{pin}, but {rule}",
    "for-cuda": "{name} is for CUDA {major}",
    "lacks-library": "it has no {library}",
    "brings-library": "it comes with {library} {version}, which cannot be replaced",
}

# Why a problem was amended.
_AMENDMENTS = {
    "in-stack": "it is part of the stack",
    "rule-adds": "{text}",
    "build-need": "building {user} takes it",
    "loaded-by": "loaded by {users:and}",
    "stood-in-for": "{owner} stands in for it",
    "no-wheel": "PyPI has no wheel of it for this target",
    "conda-misfit": "conda-forge's does not fit the stack",
    "conda-is-behind": "conda-forge's newest that fits is years old",
    "wheels-need": "the wheels need {name}{bound}",
    "yielded": "{name}{bound} has no solution",
    "set-back": "nothing holds {name} at {version}, which is far behind",
    "date-lifted": "nothing from before {until} fits",
    "date-caps": "{name} {version}, the release of that time, does not take today's {other}",
    "date-void": "{user} is no longer at {version}",
    "framework-time": "from the time when {framework} {series} was current, until {until}",
    "user-time": "from the time of {user} {version}, which uses it, until {until}",
    "beside-time": "from the time of {base} {version}, which it builds on, until {until}",
    "pure-sdist": "it has no wheel, and its sdist compiles nothing",
    "compiled": "compiled once, at install",
    "compiles-later": "{name} compiles after it is installed",
    "extra-bound": "{name} {version} declares {framework}{bound} under its {framework} extra",
    "needs-python": "{name} needs Python {bound}",
    "has-releases": "{name} has final releases",
}

# Why the solvers gave a stack up.
_FAILURES = {
    "no-agreement": "the two solvers did not agree within {rounds} rounds",
    "undated": "the index {source} lists no upload dates for {name}, so --exclude-newer cannot be applied",
    "conda-has-none": "conda-forge has no {name} that goes with this stack on Python {python}: {detail}",
    "releases-need": "{name}[[ {versions:span}]] needs {needs:or}[[, or one of {more} other ranges]]",
    "releases-lack-wheels": "{name}[[ {versions:span}]] has no wheel for Python {python} on this platform",
    "releases-need-python": "{name}[[ {versions:span}]] does not run on Python {python}",
    "releases-yanked": "{name}[[ {versions:few}]] was yanked",
    "releases-too-new": "the releases of {name} that would do are from after {date}",
    "no-releases-agree": "no releases of the packages[[ {names:few}]] go together",
    "you-asked-for": "you asked for {specs:and}",
    "envsolve-added": "envsolve added {name}{bound}",
    "added-since": "envsolve added {name}{bound} ({why:clause})",
    "goes-with-stack": "the {name} that goes with this {framework} is {version}",
    "conda-supplies": "conda-forge's packages bring {name} {version}",
    "not-for-python": "{name} {versions:span} is not for Python {python}",
    "every-release-needs": "every {name} that fits needs {needs}: {text}",
    "no-binary-within-bounds": "{name} has no binary within the bounds on it",
    "no-binary-for-stack": "{name} has no binary for a Python that fits the rest",
    "no-wheel-for-python": "{name}{bound} has no wheel for Python {python}",
    "not-released": "your sources have no {name}{bound}; the newest is {newest}",
    "no-wheel-or-sdist": "{name}{bound} has no wheel for Python {python} on {platform}, and no sdist for it",
    "needs-build": (
        "{name} {version} has no wheel[[ for Python {python} on {platform}]], conda-forge no binary that fits, "
        "and its sdist needs a build, which --allow-build permits"
    ),
    "too-old-to-build": (
        "{name} {version} has no wheel for Python {python} on {platform}, and conda-forge no binary that fits. "
        "It is over a year older than that Python, so --allow-build is unlikely to help"
    ),
    "only-for-newer-glibc": (
        "{why}. It does have wheels for a glibc newer than {glibc}"
        "[[, which was assumed; give the target's with {option}]]"
    ),
    "malformed": "{name} {version} declares {line}, which only the build tools for python{bound} accept",
    "needs-build-too": "The same goes for {names:and}.",
    "only-on-conda": "{name} comes from conda-forge, which is not among your sources",
    "no-such-package": "no package named {name} is on your sources[[; did you mean {meant}?]]",
    "no-compilers-here": "the compilers for {name} are locked from conda-forge, on Linux alone",
    "no-compiler-for-cuda": "conda-forge has no nvcc for CUDA {cuda}",
    "wheel-not-for-target": "{file} is not for Python {python} on {platform}",
    "library-only-on-conda": "{library} for {runtime} comes from conda-forge alone",
    "framework-required": "{name} is needed[[ by {users:and}]], and {name}=none leaves it out",
    "predates": "{name} {version} links to {framework}, and its wheel predates {framework} {series}",
    "conda-predates": "conda-forge's {name} {version} was built for {framework} {series}",
    "outside-bound": "{name} {version} is not {name}{bound}",
}

# The table of a lock, and `why`.
_CHOICES = {
    "newest": "the newest release",
    "newest-on": "the newest on {source}",
    "kept": "kept from the lock",
    "shared": "shared with another target",
    "as-asked": "as asked",
    "newest-fit": "newest[[ {name}{bound}]] that fits",
    "newest-beside": "newest that goes with {names:and}",
    "newest-for-cpu": "newest CPU build[[ of {name}{bound}]] that fits",
    "newest-for-target": "newest[[ {name}{bound}]] that runs on the target",
    "tier-exact": "newest[[ {name}{bound}]] built for {asked}",
    "tier-older-minor": "built for an older minor than {asked}",
    "tier-newer-minor": "nearest build to {asked}",
    "tier-older-major": "built for an older major than {asked}",
    "comes-with": "comes with {name}",
    "built-for": "{name} is built for {version}",
    "python-for-framework": "newest that most packages have wheels for",
    "default-python": "the default, since most packages have wheels for it",
    "python-with-binaries": "everything has binaries for it",
    "linked-into": "linked into {name}",
    "wheel-fits": "{wheel} fits this {framework}",
    "conda-build": "conda-forge's build for this {framework}",
    "ran": "{why:clause}; ran on {on}, {date}",
    "after-cutoff": "later releases are newer than --exclude-newer",
    "wheels-need-glibc": "later releases need a glibc newer than {glibc}",
    "newer-needs-python": "later releases need Python {bound}",
    "no-newer-wheel": "later releases have no wheel for Python {python} on this platform",
    "newer-conflicts": "{name} {version} does not solve beside the other packages",
}

_NOTES = {
    "equivalents": "Your sources lack some releases that the file's channels had. Taken instead: {changes:semi}.",
    "leftovers": "Left out of the export, since none of your sources has them: {names}.",
    "cuda-yields": (
        "Nothing locks with {runtime} ({origin}). A CUDA that is inferred, or named by an extra index, is only a "
        "preference, so it was set aside."
    ),
    "prebuilt": "{host} has built it for this stack",
    "source-passed-over": "The source {source} could not be reached and was passed over; it may have a better build.",
    "better-unlisted": "{build} would fit better: {why}.",
    "better-elsewhere": "{build} would fit better, if {source} were among your sources.",
    "passed-over": "{build} was passed over: {why}",
    "platform-has-no-cuda": "{platform} has no CUDA[[, so its {name} is the CPU build]].",
    "minor-compatibility": (
        "This is a {runtime} build. It runs on driver {floor} or newer through minor-version compatibility. "
        "Below driver {full}, that leaves out run-time PTX compilation and newer driver features."
    ),
    "older-major": (
        "No build that fits is for {asked}, so this one is for {runtime}. It brings its own CUDA libraries and runs on "
        "your newer driver; compiling extensions for it takes a CUDA {major} nvcc."
        "[[ It has code for GPUs {archs} alone; --gpu checks yours.]]"
    ),
    "targets-unknown": "The GPU targets of {build} are not known; only its CUDA was checked against yours.",
    "asks-executable-stack": "{name} {version} asks for an executable stack: it fails from glibc {glibc} on.",
    "newer-than-database": "{build} is not in the database: it was read from its wheel, and no rule covers it yet.",
    "by-ptx": "{name} has no code for {gpu}; the driver compiles its PTX at first use.",
    "compiled-at-install": "{name} is compiled by `envsolve install` or install.sh alone: they hold its recipe.",
    "sdist-locked": "{name} {version} has no wheel; its sdist is locked, which compiles nothing.",
    "signed-links": (
        "The links to {names:few} need a token, which the lock does not hold. `envsolve install`, install.sh and pip's "
        "lists ask the index for it; pylock.toml and conda-lock.yml cannot."
    ),
    "conda-cpu-build": "conda-forge's CPU build of {names:and} is locked, which does not use the GPU.",
    "dated": (
        "{names:few}: taken from the time of the old releases beside them, because later ones tend to break those. "
        "`envsolve why NAME` says which. Ask for a newer version to get one, or turn this off with --no-dating."
    ),
    "glibc-assumed": (
        "glibc {glibc} was assumed, and that rules out newer builds of {names:few}. If `ldd --version` on the "
        "target shows a newer one, give it with --glibc, or use --detect there."
    ),
    "slid": "{name} {version} is from {year}, and {recent} from {recent_year}. What holds it back: {why:clause}.",
    "later-fails": "with a later {name} an import would fail[[: {why:clause}]]",
    "later-costs": "a later {name} would take {versions:and} instead",
    "pypi-namesake": "{name} is PyPI's project, as pip would take it. The program of that name is conda::{name}.",
    "waived": "The lock stands in for {names}, which pip would add or replace: use --no-deps.",
    "preloaded": "{library} is preloaded through a .pth file, which only `envsolve install` and install.sh write.",
    "machine-supplies": "{name} loads {choices:or}, which the machine must supply.",
    "machine-compiler": "{name} compiles at run time: the machine must supply nvcc {cuda}.",
    "no-recipe": "{name} has no recipe of its own, so only compilers are locked for it, and its build may fail.",
    "dependencies-unknown": (
        "{name} reveals its dependencies only when it is run, so they were not checked[[ beyond {found}]]. "
        "Add any that it turns out to need to your request."
    ),
    "site-compiler": (
        "{name} needs nvcc, which conda-forge does not have for CUDA {cuda}. The machine must supply the CUDA {cuda} "
        "toolkit (nvcc and headers), on PATH or in CUDA_HOME; `module load cuda/{cuda}` often does."
    ),
}

_REFUSALS = {
    "only-a-slide": "Only a very old {name} fits. {why} To take it all the same, ask for {name}=={version}.",
    "no-such-release": "{name}{bound} does not exist. Nearest: {near:and}.",
    "no-build-fits": "No {what} fits {limit}[[ together with {beside:and}]].",
    "machine-rules-out": (
        "{limit} is the cause. Without that limit the best stack[[ for {names:and}]] is on {root}. "
        "That stack does not fit: {why:clause}."
    ),
    "add-source": "{build} would fit; add it with --sources {sources}.",
    "source-unreachable": "The source {source} could not be reached, and was passed over.",
    "gave-up": "Gave up after {count} stacks, for no known cause; pin [[{framework} or ]]python to try others.",
    "others-too": "Other builds were ruled out too; -v lists them.",
    "next-fault": "With that put right: {why}",
    "no-alternative-tried": "No alternative could be tried: {error}",
    "trying": "Trying the request with: {changes}",
    "offer": "[[{changes}: ]]{stack}[[. To keep it so, {edits:semi}]][[. {warning:clause}]]",
    "after-editing": "only once you have edited the file. {why}",
    "edit-line": "change {old} at {place} to {name}=={version}",
    "move-line": "move {old} at {place} to the pip section",
    "drop-line": "remove {old} at {place}",
    "try-name": "{meant} for {name}",
    "try-pypi": "{name} from PyPI",
    "try-any": "any {name} that fits",
    "try-another": "another {name}",
    "try-another-with": "another {name}, with its {names:and}",
    "try-build": "compile {names:and} once",
    "try-without": "without {name}",
    "try-with": "with {name}",
    "try-instead": "{new} in place of {old}",
    "try-cpu": "the CPU build",
    "try-packages": "{names:and}, with {name} on gloo or NCCL",
    "try-backend": "{name}'s own backend",
    "try-newer": "newer releases",
}

# Why a refresh moved a package, or did not.
_MOVES = {
    "gone": "its file is gone",
    "yanked": "it was yanked",
    "root-lost": "the locked build no longer fits, or is no longer listed",
    "other-file": "another file of the same version",
    "too-new": "it is newer than --exclude-newer",
    "not-named": "it was not named",
    "stays-withdrawn": "{name} {version} stays although {why}: a pin admits no other release.",
    "newer-stack": 'A newer stack would fit: {root}. Try it with "envsolve refresh {name}".',
}

PHRASES = _GENERAL | _STACKS | _AMENDMENTS | _FAILURES | _CHOICES | _NOTES | _REFUSALS | _MOVES

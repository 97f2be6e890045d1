"""The words for a repair: its faults, its changes, and what stands in its way."""

PHRASES = {
    "repair-name-missing": "{name} {version} uses {missing}, which {other} {its} does not have",
    "repair-name-missing-later": "{name} {version} uses {missing} in {module}, and {other} {its} lacks it",
    "repair-import-fails": "`{step}` fails in {user} with {error}",
    "repair-command-fails": "`{step}` fails with {error}",
    "repair-machine-lacks": "`{step}` needs something of the machine, not of a package: {error}",
    "repair-goes-along": "conda must change it along with the others",
    "repair-unneeded": "nothing needs it after the other changes",
    "repair-as-locked": "it differs from the lock",
    "repair-not-locked": "it is not in the lock",
    "repair-python-stays": "a repair never changes Python",
    "repair-kept": "--keep holds {name}",
    "repair-local": "{name} was installed from a folder, a file or a repository, so it stays as it is",
    "repair-unlisted": "no source has {name} {version}, so it stays as it is",
    "repair-no-release": "no other release of {name} for Python {python} clears it",
    "repair-breaks-others": "the releases of {name} that clear it break something else",
    "repair-lock-at-fault": (
        "the environment matches its lock in {folder}, so the lock must change: "
        "lock again with --detect for this machine, with --prove to mend an import, or with --prove-with for a command"
    ),
    "repair-host-unreachable": "The source {name} could not be reached, so its builds were not considered.",
}

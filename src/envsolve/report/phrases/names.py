"""The words for names that code uses and a release lacks."""

PHRASES = {
    "lacks-name": "{place} {verb} {used}, which {provider} {version} {change}",
    "generated-for": "{place} was generated for {name} {version}, and refuses an older one",
    "compiled-before": "{place} was compiled for a {name} before {version}, and does not work with a later one",
    "uses-name": "in {name} {version}, {why}",
    "undeclared": "{place} imports {module}[[, and {user} {version} declares no package that has it]]",
    "name-stays-missing": "This will fail: {why}. {ways:or} would mend it, but does not fit the rest of the request.",
    "released-together": "{owner} and {part} are released together, and work only at one version",
    "extra-passed-over": "No {name} with its extras fits, so it is locked without them, as pip would: {why:clause}.",
    "last-patch": "the last patch of its series, since {name} {version} may declare too low a floor",
    "names-refused": "Not checked: the imports of {names}, since the index refused the files to read them in.",
    "names-unread": "Not checked: whether each import finds its names. {error}",
    "module-unknown": "This will fail: {place} imports {module}, which no locked package has. Add the one that does.",
}

"""The words for --prove."""

PHRASES = {
    "learnt": "{name}{bound} was learnt by --prove[[ beside {beside}]], from: {error}",
    "proved": "Proved on CPU: {names}.",
    "proved-row": "{why:clause}; proved on CPU",
    "not-proved": "Not proved: {step}. It fails here with {error}",
    "not-proved-here": "Not proved: this machine cannot run the lock for {platform}.",
    "imports-unlocked": "The project imports {names:few}, which nothing in the lock has.",
    "proof-failed": "The proof failed at the {step}: {error}",
    "does-not-import": "The {step} fails: {error}. `envsolve sync --prove` looks for a lock that works.",
    "needs-unlocked": "The {step} fails: {error}. That may come from what could not be locked. Run there: {run}",
    "proof-tried": "{name} {versions} did not mend it.",
    "proof-no-suspect": "The error points at no package that is free to move.",
    "proof-gave-up": "A proof ends after {rounds} faults or {minutes} minutes; ENVSOLVE_PROVE_MINUTES sets the time.",
}

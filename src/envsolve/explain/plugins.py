"""A plugin that wants a name of the application which loads it. No index has either, so no release can be named."""

from envsolve.database import Database
from envsolve.explain.diagnosis import Diagnosis
from envsolve.explain.hits import PLAIN_NAME
from envsolve.explain.missing import MissingInLog


def between_plugin_and_host(missing: MissingInLog, db: Database) -> Diagnosis | None:
    """The cause, if a file in an application's folder of plugins misses a part of the application itself."""
    if not missing.frames or missing.frames[0].file or db.module_map.providers(missing.module):
        return None
    folders = missing.frames[0].path.split("/")[:-1]
    place = next((place for place in range(1, len(folders) - 1) if folders[place] in db.plugin_folders), None)
    if place is None:
        return None
    host, plugin = folders[place - 1], folders[place + 1]
    if not (PLAIN_NAME.fullmatch(host) and PLAIN_NAME.fullmatch(plugin) and _is_of_host(missing, host, folders[place])):
        return None
    return Diagnosis(
        id="plugin-and-host",
        kind="general",
        summary=f"The plugin {plugin} uses {missing.dotted}, which this {host} lacks: they are from different times.",
        advice=f"Update {host}, and then {plugin}. If both are the newest, take the {host} of the plugin's time.",
    )


def _is_of_host(missing: MissingInLog, host: str, plugin_folder: str) -> bool:
    """Whether the log shows the module in the application's folder, or the module is named after the application."""
    top = missing.top
    if missing.path:
        return f"/{host}/{top}" in missing.path and top != plugin_folder
    return host.lower().startswith(top.lower()) or any(f"/{host}/{top}/" in frame.path for frame in missing.frames)

"""Whether a wheel was compiled against an earlier C API of another package. None of it is run."""

import re
from zipfile import ZipFile

_EXTENSION = re.compile(r"\.(so|pyd)$")


def built_for_old_api(wheel: ZipFile, used: str, adapted: str, budget: int) -> str:
    """The path of a compiled module that has the text `used` and lacks `adapted`; or else nothing.

    Modules are read whole, the smallest first, within `budget` packed bytes. A wheel is built against one release, so
    the first module that uses the API decides.
    """
    modules = [member for member in wheel.infolist() if _EXTENSION.search(member.filename)]
    for member in sorted(modules, key=lambda member: member.compress_size):
        budget -= member.compress_size
        if budget < 0:
            break
        binary = wheel.read(member)
        if used.encode() in binary:
            return "" if adapted.encode() in binary else member.filename
    return ""

"""Whether a release, a Python or an installed environment has a name."""

import pytest
from packaging.version import Version

from envsolve.names import (
    MemoryTree,
    Presence,
    ReleaseModules,
    Site,
    find_missing,
    in_stdlib,
    installed_site,
    is_stdlib,
    public_modules,
    pythons_with,
)
from envsolve.names.bisection import span_with
from envsolve.names.uses import Use, When

YES, NO, UNKNOWN = Presence.YES, Presence.NO, Presence.UNKNOWN
INIT = "lib/__init__.py"
OPEN = "def __getattr__(name):\n    return load(name)\n"
ENUM = "class E(IntEnum):\n    {} = 1\nfor item in E:\n    setattr(sys.modules[__name__], item.name, item.value)"
LAZY = "if TYPE_CHECKING:\n    from .a import *\nelse:\n    sys.modules[__name__] = Lazy()\n"
FORMER = (
    "gone = {n: 1 for n, _ in info}\ninfo = [('name', 1)]\ndef __getattr__(a):\n    if a in gone:\n        raise E\n"
)


def release(files):
    return ReleaseModules(MemoryTree({path: text.encode() for path, text in files.items()}))


@pytest.mark.parametrize(
    ("files", "presence"),
    [
        ({INIT: "def name(): pass"}, YES),
        ({INIT: "try:\n    from x import name\nexcept ImportError:\n    pass"}, YES),
        ({INIT: "def set_up():\n    global name\n    name = 1"}, YES),
        ({INIT: "", "lib/name.py": ""}, YES),
        ({INIT: "from .a import name, other\ndel other, name", "lib/a.py": ""}, NO),
        ({INIT: "name = 1\ndel name\nname = 2"}, YES),
        ({INIT: "name = {}\ndel name['a'], name.b"}, YES),
        ({INIT: "name = 1\nif old:\n    del name"}, YES),
        ({INIT: "from . import name\ndel name", "lib/name.py": ""}, YES),
        ({INIT: "from .io import start\nstart()", "lib/io.py": "def start():\n    lib.name = read"}, UNKNOWN),
        ({INIT: "from .io import start\nstart()", "lib/io.py": "def start():\n    lib.other = read"}, NO),
        (
            {INIT: "from .a import f", "lib/a/__init__.py": "from .b import f", "lib/a/b.py": "setattr(lib, n, 1)"},
            UNKNOWN,
        ),
        ({INIT: "from .a import *", "lib/a.py": "from .b import *", "lib/b.py": "name = 1"}, YES),
        ({INIT: "def __getattr__(n):\n    if n == 'name':\n        return 1\n    raise AttributeError"}, YES),
        ({INIT: LAZY, "lib/a.py": "x = 1\n__all__ = ['name']"}, YES),
        ({INIT: "other = 1\ndef f():\n    name = 1"}, NO),
        ({INIT: "if TYPE_CHECKING:\n    from x import name"}, NO),
        ({INIT: "from .a import *", "lib/a.py": "name = 1\n__all__ = ['other']"}, NO),
        ({INIT: "def __getattr__(n):\n    if n == 'other':\n        return 1\n    raise AttributeError"}, NO),
        ({INIT: OPEN, "lib/__init__.pyi": "other: int"}, NO),
        ({INIT: LAZY, "lib/a.py": "x = 1\n__all__ = ['other']"}, NO),
        ({INIT: FORMER + "    return load(a)"}, NO),
        ({INIT: "old = {'name': ('it has gone', None)}\n__getattr__ = deprecated(old)"}, NO),
        ({INIT: "old = {'name': ('it will go', new)}\n__getattr__ = deprecated(old)"}, YES),
        ({INIT: ENUM.format("other")}, NO),
        ({INIT: ENUM.format("name")}, YES),
        ({INIT: "for n in ('name', 'other'):\n    globals()[n] = make(n)"}, YES),
        ({INIT: "setattr(sys.modules[__name__], key, 1)"}, UNKNOWN),
        ({INIT: OPEN}, UNKNOWN),
        ({INIT: "globals().update(table)"}, UNKNOWN),
        ({INIT: "from elsewhere import *"}, UNKNOWN),
        ({INIT: "from ._c import *", "lib/_c.cpython-311-x86_64-linux-gnu.so": ""}, UNKNOWN),
        ({"lib.abi3.so": "", "lib.pyi": "other: int"}, UNKNOWN),
        ({INIT: "print 'python 2'"}, UNKNOWN),
    ],
)
def test_a_name(files, presence):
    assert release(files).has("lib.name") is presence


@pytest.mark.parametrize(
    ("source", "presence"),
    [
        ("", NO),
        (OPEN, NO),
        ("sys.modules['lib.sub'] = other", UNKNOWN),
        ("sys.meta_path.append(Finder())", UNKNOWN),
        ("__path__ = extend_path(__path__, __name__)", UNKNOWN),
    ],
)
def test_a_module_that_is_no_file(source, presence):
    assert release({INIT: source}).has("lib.sub.name", "lib.sub") is presence


def test_a_module_that_cython_has_compiled_does_not_need_cython():
    source = "import cython\nimport numpy\nfrom cython.cimports import libav\n"
    plain = release({"av/core.py": source})
    compiled = release({"av/core.py": source, "av/core.abi3.so": ""})
    assert "cython" in {use.name for use in plain.uses("av.core").uses}
    assert {use.name for use in compiled.uses("av.core").uses} == {"numpy"}


@pytest.mark.parametrize(("end", "presence"), [("raise AttributeError(a)", NO), ("return load(a)", YES)])
def test_a_name_that_is_only_warned_of_before_the_error_is_missing(end, presence):
    source = f"future = {{'name'}}\ndef __getattr__(a):\n    if a in future:\n        warn(a)\n    {end}\n"
    assert release({INIT: source}).has("lib.name") is presence


def test_a_name_that_hides_its_module_is_not_looked_for_in_that_module():
    files = {INIT: "from .bar import bar", "lib/bar.py": "class bar:\n    write = 1"}
    assert release(files).has("lib.bar.write") is UNKNOWN
    assert release(files).has("lib.bar.write", "lib.bar") is NO


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("pipes.quote", "3.6", "3.12"),
        ("collections.Mapping", "3.6", "3.9"),
        ("distutils.version", "3.6", "3.11"),
        ("inspect.getargspec", "3.6", "3.10"),
        ("tomllib", "3.11", "3.15"),
        ("collections.abc.Mapping", "3.6", "3.15"),
        ("winreg", "3.6", "3.15"),
    ],
)
def test_the_standard_library(name, first, last):
    pythons = pythons_with(name)
    assert is_stdlib(name) and (pythons[0], pythons[-1]) == (Version(first), Version(last))


def test_a_python_newer_than_the_table_still_lacks_what_has_gone():
    assert [in_stdlib(name, Version("3.30")).presence for name in ("pipes", "json")] == [NO, UNKNOWN]


def lazy_site(app, *present, test="is_flow_available()"):
    """lib gives a stand-in for Model where flow is absent. The module that has Model also needs a name of base."""
    listing = f"if TYPE_CHECKING:\n    if {test}:\n        from .flow_model import Model\n"
    lib = {INIT: f"{listing}else:\n    sys.modules[__name__] = Lazy()\n"}
    lib["lib/flow_model.py"] = "import flow\nfrom base import gone\n"
    releases = {name: release({f"{name}.py": ""}) for name in ("base", *present)}
    return Site(releases | {"lib": release(lib), "app": release({"app.py": app})}, Version("3.12"))


@pytest.mark.parametrize(
    ("site", "missing"),
    [
        (lazy_site("from lib import Model"), set()),
        (lazy_site("from lib import Model", "flow"), {"base.gone"}),
        (lazy_site("from lib import Model\nimport lib.flow_model"), {"flow", "base.gone"}),
        (lazy_site("from lib import Model", test="True"), {"flow", "base.gone"}),
    ],
    ids=["stand-in", "its-package-is-there", "imported-plainly-too", "no-stand-ins"],
)
def test_a_package_that_imports_an_optional_name_does_not_need_what_lies_behind_it(site, missing):
    assert {one.missing for one in find_missing(site, ["app"])} == missing


def test_own_code_that_asks_for_an_optional_name_needs_what_lies_behind_it():
    use = Use("lib.Model", "lib", True, When.IMPORT, "train.py", 1)
    assert "flow" in {one.missing for one in find_missing(lazy_site(""), own_uses=[use])}


def test_only_what_an_import_reaches_is_missing():
    app = {"app/__init__.py": "from . import core", "app/core.py": "import mid", "app/extra.py": "import absent"}
    releases = {
        "app": release(app),
        "mid": release({"mid.py": "import lib, pipes, space.two\nlib.patched = 1\nlib.patched, lib.name"}),
        "lib": release({INIT: ""}),
        "space-one": release({"space/one/__init__.py": ""}),
    }
    missing = find_missing(Site(releases, Version("3.13")), ["app"])
    assert {(one.user, one.missing, one.provider, one.use.line) for one in missing} == {
        ("mid", "pipes", "python", 1),
        ("mid", "space.two", "", 1),
        ("mid", "lib.name", "lib", 3),
    }


@pytest.mark.parametrize(
    ("paths", "modules"),
    [
        (["my_kit/__init__.py", "my_kit/a.py", "other/__init__.py"], ["my_kit"]),
        (["kit/__init__.py", "tests/__init__.py", "_speed.py"], ["kit"]),
        (["space/kit/__init__.py", "space/kit/a.py"], ["space.kit"]),
        (["my_kit/a.py", "my_kit/b.py"], ["my_kit.a", "my_kit.b"]),
        (["my_kit/core/__init__.py", "my_kit/tuning.py"], ["my_kit.core"]),
    ],
)
def test_the_modules_that_a_user_imports_first(paths, modules):
    assert public_modules("my-kit", release(dict.fromkeys(paths, ""))) == modules


def test_an_installed_environment(tmp_path):
    for name, source in {"app": "from lib import name\nimport loose", "lib": ""}.items():
        (tmp_path / f"{name}.py").write_text(source)
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name.upper()}\nVersion: 1\n")
        (info / "RECORD").write_text(f"{name}.py,,\n")
    (tmp_path / "loose.py").touch()
    [missing] = find_missing(installed_site(tmp_path, Version("3.11")), ["app"])
    assert (missing.user, missing.missing, missing.provider) == ("app", "lib.name", "lib")


def test_bisection_asks_about_few_releases():
    asked = set()

    def has(number):
        asked.add(number)
        return YES if 100 <= number <= 700 else NO

    assert span_with(range(1000), has) == (100, 700) and len(asked) < 25
    assert span_with(range(1000), lambda _: UNKNOWN) is None

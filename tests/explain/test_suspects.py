"""An error of one line, laid to a project by the table of the members that came or went."""

import pytest
from packaging.version import Version

from envsolve.database import Database
from envsolve.database.members import changes_of
from envsolve.explain import explain

TABLES = {
    "einops": """1.0\t2.0
+.packed_axes_cache\tLayer
+brand_new_option\tAxisMixer.forward
-.old\tAxisMixer
-**\tReducer.__init__
-*\trearrange_many
-size\tAxisMixer.__init__
-shared_option\tAxisMixer.__init__
+short_lived_flag\tAxisMixer.__init__
2.0\t3.0
3.0\t4.0
-short_lived_flag\tAxisMixer.__init__
""",
    "timm": "0.5\t0.9\n-shared_option\tNet.__init__\n",
}
KEYWORD = "TypeError: {}() got an unexpected keyword argument '{}'"


@pytest.fixture
def db(tmp_path):
    (tmp_path / "members").mkdir()
    for project, text in TABLES.items():
        (tmp_path / "members" / f"{project}.tsv").write_text(text)
    made = Database()
    (tmp_path / "builds").symlink_to(made.shipped / "builds")
    made.shipped = tmp_path
    return made


@pytest.mark.parametrize(
    ("log", "spec"),
    [
        (KEYWORD.format("AxisMixer.__init__", "size"), "<=1.0"),
        (KEYWORD.format("AxisMixer.init", "size"), "<=1.0"),
        (KEYWORD.format("__init__", "short_lived_flag"), ">=2.0,<=3.0"),
        (KEYWORD.format("AxisMixer.forward", "brand_new_option"), ">=2.0"),
        ("TypeError: rearrange_many() takes 1 positional argument but 3 were given", "<=1.0"),
        ("AttributeError: 'AxisMixer' object has no attribute 'old'", "<=1.0"),
        ("'Mine' object has no attribute 'packed_axes_cache'", ">=2.0"),
    ],
    ids=["keyword", "markdown", "no-class", "too-old", "position", "attribute", "subclass"],
)
def test_the_one_project_that_changed_so_is_offered(db, log, spec):
    [cause] = explain(log, db)
    assert (cause.id, cause.command) == ("likely-changed-member", f"envsolve torch 'einops{spec}'")


def test_a_class_that_overrides_a_method_needs_the_older_release(db):
    [cause] = explain(KEYWORD.format("Mine.forward", "brand_new_option"), db)
    assert (cause.id, cause.command) == ("outdated-override", "envsolve torch 'einops<=1.0'")


@pytest.mark.parametrize(
    ("function", "keyword", "specs"),
    [
        ("__init__", "size", "einops<=1.0"),
        ("__init__", "shared_option", "einops<=1.0 or timm<=0.5"),
        ("Reducer.__init__", "anything", "einops<=1.0"),
    ],
)
def test_a_common_name_gives_possibilities_and_no_command(db, function, keyword, specs):
    [cause] = explain(KEYWORD.format(function, keyword), db)
    assert (cause.id, cause.command) == ("unknown-interface", "")
    assert f"take {specs}." in cause.advice


@pytest.mark.parametrize(
    "log",
    [
        "AttributeError: 'Mine' object has no attribute 'old'",
        "TypeError: __init__() takes 1 positional argument but 3 were given",
        "einops==1.0\nAttributeError: 'AxisMixer' object has no attribute 'old'",
    ],
    ids=["own-class", "no-name", "the-release-that-ran-has-it"],
)
def test_too_little_to_go_by_gives_no_cause(db, log):
    assert explain(log, db) == []


def test_a_call_through_another_projects_module_is_not_laid_to_a_namesake(db):
    log = "x = np.rearrange_many(1, 2, 3)\nTypeError: rearrange_many() takes 1 positional argument but 3 were given"
    [cause] = explain(log, db)
    assert "Most likely that is numpy's" in cause.summary and cause.command == ""


def test_the_shipped_table_has_a_known_change(shipped):
    change = [one for one in changes_of("proxies", shipped.shipped / "members") if one.project == "httpx"][-1]
    assert not change.came
    assert change.older < Version("0.28") <= change.newer and "Client.__init__" in change.owners


@pytest.mark.parametrize(("call", "is_passed_in"), [("Net(**kwargs)", True), ("Net(pretrained_cfg=1)", False)])
def test_a_keyword_that_a_package_passes_into_the_users_code_is_laid_to_that_package(shipped, call, is_passed_in):
    log = (
        'File "/env/site-packages/timm/models/_factory.py", line 1, in create_model\n  model = create_fn(\n'
        f'File "nets.py", line 2, in small\n  model = {call}\n'
        "TypeError: Net.__init__() got an unexpected keyword argument 'pretrained_cfg'"
    )
    assert ("which timm added to its own functions" in explain(log, shipped)[0].summary) == is_passed_in


def test_a_package_that_misses_its_own_new_attribute_has_loaded_an_older_object(shipped):
    log = (
        'File "/env/site-packages/timm/models/vision_transformer.py", line 2, in forward\n  self.drop_path1(x)\n'
        "AttributeError: 'Block' object has no attribute 'drop_path1'"
    )
    [cause] = explain(log, shipped)
    assert cause.id == "saved-object" and "'timm<=" in cause.command

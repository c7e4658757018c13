"""Which `use` lines of a Rust test follow the product."""

import pytest

from keiyaku.evidence.tests.file_roles import role
from keiyaku.evidence.tests.moved_imports import Side, with_moved_imports
from keiyaku.evidence.tests.moved_names import MovedNames

CODE = "pub fn a() {}\npub struct B;\n"
MANIFEST = {"Cargo.toml": '[package]\nname = "my-p"'}
TARGET = MANIFEST | {"src/lib.rs": "pub mod m;", "src/m.rs": CODE}
RENAMED = MANIFEST | {"src/lib.rs": "pub mod k;", "src/k.rs": CODE}


def followed(before, after, delivery, path="tests/it.rs"):
    sides = [Side(files, files.get, role) for files in (TARGET, delivery)]
    names = MovedNames(TARGET | delivery, TARGET.get, delivery.get)
    return with_moved_imports(path, before, after, *sides, names)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("use my_p::m::a;", "use my_p::k::a;", "use {my_p::k::a};"),
        ("use my_p::m::*;", "use my_p::k::*;", "use {my_p::k::*};"),
        ("use my_p::m; m::a();", "use my_p::k; k::b();", "use {my_p::k as m}; m::a();"),
        (
            "use my_p::m::{\n  self, // why\n  B as C,\n};",
            "use my_p::k::{self, B as C};",
            "use {my_p::k as m, my_p::k::B as C};",
        ),
    ],
)
def test_a_use_follows_a_renamed_module_and_nothing_else_does(before, after, expected):
    assert followed(before, after, RENAMED) == expected


def test_a_unit_test_s_use_follows_too():
    assert followed("use crate::m::a;", "use crate::k::a;", RENAMED, "src/x.rs") == (
        "use {crate::k::a};"
    )


@pytest.mark.parametrize(
    "delivery",
    [
        RENAMED | {"src/lib.rs": "pub mod m; pub mod k;", "src/m.rs": CODE},
        RENAMED | {"src/lib.rs": "pub mod m; pub mod k;", "src/m.rs": "pub use crate::k::a;"},
        RENAMED | {"src/lib.rs": "pub mod j; pub mod k;", "src/j.rs": CODE},
        RENAMED | {"src/lib.rs": "#[cfg(test)] pub mod k;"},
        MANIFEST | {"src/lib.rs": '#[path = "../tests/k.rs"] pub mod k;', "tests/k.rs": CODE},
        MANIFEST | {"src/lib.rs": "#[cfg(test)] pub mod k { pub fn a() {} }"},
    ],
    ids=["still there", "still exported", "in two places", "only for tests", "a helper", "inline"],
)
def test_a_use_does_not_follow_to_what_may_be_a_stand_in(delivery):
    assert followed("use my_p::m::a;", "use my_p::k::a;", delivery) == "use my_p::m::a;"

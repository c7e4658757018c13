from unittest import mock

import pytest

from keiyaku.contract.verify import keys
from keiyaku.contract.verify.keys import Key, is_a_dummy_in_an_example, keys_in
from keiyaku.world import World
from support.contracts import ungated, verified
from support.project import write

KEY = "q7Zr2mXv9LkP4tWb8NcY"


@pytest.mark.parametrize("included", [True, False])
def test_a_key_from_an_ignored_file_is_refused_by_its_name(project, included):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n" if included else ""})
    write(project.root, {"api/.env": f"export PAYMENTS_KEY='{KEY}'\nREGION=eu-central-long-1\n"})
    contract = ungated(project).write({"a b.bin": f"\0{KEY}", "region.py": "eu-central-long-1"})
    done = project.run("--json", "deliver", contract.id, "--include-dirty", exit=1)
    assert '"holds-key"' in done.stdout
    assert "PAYMENTS_KEY (from api/.env) is in a b.bin" in done.stdout
    assert KEY not in done.stdout + done.stderr

    contract.write({"a b.bin": None})
    assert contract.deliver("--include-dirty")["state"] == "landed"


def test_an_example_may_hold_a_dummy_and_anything_may_hold_what_the_target_has(
    project, monkeypatch
):
    monkeypatch.setenv("SECRET_KEY", "not-a-real-dev-key")
    project.commit({".gitignore": ".env\n", "old.py": "h3Kd9sLq2PzX7vBn"})
    write(project.root, {".env": f"API_KEY={KEY}\nOLD_TOKEN=h3Kd9sLq2PzX7vBn\n"})
    contract = ungated(project).write({".env.example": f"API_KEY={KEY}\n"})
    assert contract.deliver("--include-dirty", exit=1)["error"]["code"] == "holds-key"

    contract.write({".env.example": "SECRET_KEY=not-a-real-dev-key\n", "new": "h3Kd9sLq2PzX7vBn"})
    assert contract.deliver("--include-dirty")["state"] == "landed"


def test_an_included_file_with_no_key_is_searched_again_only_once_it_changes(project, monkeypatch):
    monkeypatch.setattr("keiyaku.checks.included.SETTLED_NS", -1)
    write(project.root, {".worktreeinclude": "data\n", "data": "rows\n"})
    world = World.at(project.root)
    with mock.patch.object(keys, "keys_in", wraps=keys_in) as searched:
        assert keys.redact(world, KEY) == keys.redact(world, KEY) == KEY
    assert searched.call_count == 1
    write(project.root, {"data": f"API_KEY={KEY}\n"})
    assert keys.redact(world, KEY) == keys.redact(world, KEY) == "[API_KEY (from data)]"


def test_a_check_s_output_is_stored_without_the_key(project):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    write(project.root, {".env": f"API_KEY={KEY}\n"})
    contract = verified(project, "cat .env; false").write({"a": "1"})
    shown = str(contract.deliver("--include-dirty", exit=1))
    shown += project.run("history", contract.id).stdout
    assert "API_KEY=[API_KEY (from .env)]" in shown
    assert KEY not in shown


@pytest.mark.parametrize(
    "text",
    [
        f"DB_PASSWORD={KEY} # the live one",
        f'{{"user": "me", "apiKey": "{KEY}"}}',
        f"service:\n  token: {KEY}\n",
        f"DATABASE_URL=postgres://me:{KEY}@db/app",
        f"//packages.example.invalid/:_authToken={KEY}",
    ],
)
def test_a_key_is_found_in_each_kind_of_settings(text):
    assert [key.value for key in keys_in("file", text)] == [KEY]


def test_a_private_key_is_found_line_by_line():
    text = f"-----BEGIN PRIVATE KEY-----\n{KEY * 2}\n{KEY * 3}\n-----END PRIVATE KEY-----\n"
    assert [key.value for key in keys_in("dev.pem", text)] == [KEY * 2, KEY * 3]


@pytest.mark.parametrize(
    "text",
    [
        "CACHE_KEY_PREFIX=my-application-cache",
        f"NEXT_PUBLIC_MAPS_KEY={KEY}",
        "GOOGLE_CREDENTIALS=./config/account.json",
        "API_KEY=${OTHER_VARIABLE}",
        "PGPASSWORD=postgres",
    ],
)
def test_an_ordinary_setting_is_no_key(text):
    assert list(keys_in(".env", text)) == []


@pytest.mark.parametrize(
    ("value", "path", "dummy"),
    [
        ("change-me-in-production", "deploy/.env.sample", True),
        ("change-me-in-production", "settings.py", False),
        (f"sk_test_{KEY}", ".env.example", False),
        ("purple-horse-battery-lamp", ".env.example", False),
    ],
)
def test_a_dummy_says_so_in_plain_words(value, path, dummy):
    assert is_a_dummy_in_an_example(Key(value, "KEY"), path) == dummy

"""Tokens: what each role may do, revoking, and what the server keeps."""

import pytest

from e2e.common import COUNT, OFTEN_CHECKPOINTED
from harness import Collection

ROLES = ["reader", "developer", "admin"]


def create(tdk, role, name=None):
    """The environment of someone who has a new token."""
    return {"TDK_TOKEN": tdk.json("token create --name", name or role, "--role", role)["token"]}


def test_a_token_is_shown_once_and_listed_by_name(tdk):
    created = tdk.json("token create --name first --role reader")
    printed = tdk.run("token create --name second --role admin").stdout.strip()

    assert (created["name"], created["role"]) == ("first", "reader")
    assert len(created["token"]) >= 32
    listed = tdk.json("token list", env={"TDK_TOKEN": printed})
    assert [(each["name"], each["role"]) for each in listed] == [
        ("second", "admin"),
        ("first", "reader"),
    ]
    assert all(set(each) == {"name", "role", "created_at"} for each in listed)
    assert "ALREADY_EXISTS" in tdk.error("token create --name first --role admin")
    assert "INVALID_ARGUMENT" in tdk.error("token create --role admin --name", "no spaces")
    assert "NOT_FOUND" in tdk.error("token revoke --name absent")
    assert "developer" in tdk.error("token create --name third --role root", status=2)


@pytest.mark.parametrize("role", ROLES)
def test_what_a_role_may_do(tdk, lab, db, role):
    plan = lab.trigger("count")["id"]
    code = lab.write(COUNT.replace("+ 1", "+ 2"), "count")
    connection = Collection(tdk, "connected").connection_file(db)
    create(tdk, "reader", "spare")
    env = create(tdk, role)
    least_role = {
        "reader": [
            ["status"],
            ["graph"],
            ["collection list"],
            ["stream list"],
            ["fn get -c lab -n count"],
            ["plan get --plan", plan],
            ["table list"],
            ["table data -c lab -n numbers"],
            ["table lineage -c lab -n numbers"],
            ["sql", "SELECT * FROM lab.numbers"],
        ],
        "developer": [
            ["collection create -n plain"],
            ["fn register -c lab --update --path", code],
            ["fn trigger -c lab -n count"],
            ["fn update -c lab -n count --rebuild --yes"],
            ["fn disable -c lab -n count"],
            ["table retain -c lab -n numbers --keep-days 1"],
            ["fn delete -c lab -n count"],
            ["table delete -c lab -n numbers"],
        ],
        "admin": [
            ["collection create -n connected --conn-file", connection],
            ["collection update -n lab --conn-file", connection],
            ["collection delete -n plain"],
            ["token create -n other --role reader"],
            ["token list"],
            ["token revoke -n spare"],
        ],
    }

    for needed, commands in least_role.items():
        for command in commands:
            if ROLES.index(role) >= ROLES.index(needed):
                tdk.run(*command, env=env)
            else:
                assert "PERMISSION_DENIED" in tdk.error(*command, env=env), command


@pytest.mark.server(**OFTEN_CHECKPOINTED)
def test_tokens_and_revocations_outlast_a_restart_but_no_token_is_stored(server, tdk, lab):
    kept, revoked = create(tdk, "reader", "kept"), create(tdk, "admin", "revoked")
    tdk.run("status", env=revoked)
    assert tdk.json("token revoke --name revoked") == {"revoked": "revoked"}
    assert "UNAUTHENTICATED" in tdk.error("status", env=revoked)
    for _ in range(5):
        lab.trigger("count")
    successor = create(tdk, "reader", "revoked")

    server.restart()

    tdk.run("status", env=kept)
    tdk.run("status", env=successor)
    assert "UNAUTHENTICATED" in tdk.error("status", env=revoked)
    server.stop()
    stored = server.everything_kept() + server.log.encode()
    assert b"revoked" in stored
    for env in (kept, revoked, successor):
        assert env["TDK_TOKEN"][-24:].encode() not in stored

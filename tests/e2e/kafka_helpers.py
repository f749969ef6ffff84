"""What the Kafka tests share."""

from e2e.postgres_helpers import failure

KAFKA = "@td.kafka."


def published(shop, column="n", name="feed", table="messages"):
    """One column of all that the stream has published, once it has caught up."""
    shop.wait(name)
    return so_far(shop, column, table)


def so_far(shop, column="n", table="messages"):
    return [value for frame in shop.history(table) for value in frame[column]]


def numbered(*numbers):
    return [{"n": n} for n in numbers]


def problems(shop):
    """The text of each check that fails, by its name."""
    checks = shop.json("connection check", status=None)
    return {check["name"]: check["error"] for check in checks if not check["ok"]}


def failure_with(shop, code, text, name="feed"):
    """Wait until the stream has stopped with this error, and return it."""
    error = shop.stream_when(lambda stream: text in (stream["error"] or ""), name)["error"]
    assert error.startswith(code), error
    return error


def lost(shop, cause):
    error = failure(shop, "LOST_POSITION")
    assert cause in error
    assert "tdk fn update --reset-stage" in error

"""What a node says at `/metrics`."""

from urllib.request import urlopen


def text_of(node):
    with urlopen(f"{node.http}/metrics", timeout=60) as reply:
        assert reply.headers["Content-Type"].startswith("application/openmetrics-text")
        text = reply.read().decode()
    assert text.endswith("\n# EOF\n")
    return text


def scrape(node):
    """Each sample's value, by its name without the prefix and its labels."""
    samples = [line.rpartition(" ") for line in text_of(node).splitlines() if line[0] != "#"]
    return {name.removeprefix("tabletide_"): float(value) for name, _, value in samples}

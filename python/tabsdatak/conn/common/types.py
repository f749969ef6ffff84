"""Settings that more than one system uses."""

from dataclasses import dataclass, field

__all__ = ["UserPassword"]


@dataclass
class UserPassword:
    """The `credentials` of a connection."""

    user: str
    password: str = field(repr=False)

"""What the systems share."""

__all__: list[str] = []

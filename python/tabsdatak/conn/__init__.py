"""The settings of sources and destinations: a module per system. The server does the I/O."""

__all__: list[str] = []

"""The settings of sources: a module per system. The server does the reading."""

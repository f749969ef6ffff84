"""Write functions for Tabletide. Start with `tabsdatak.api`."""

__all__: list[str] = []

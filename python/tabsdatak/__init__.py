"""Write functions for Tabletide. Start with `tabsdatak.api`."""

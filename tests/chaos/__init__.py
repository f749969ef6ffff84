"""The real programs under random faults. `make chaos` runs it at length."""

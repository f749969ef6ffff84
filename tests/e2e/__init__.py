"""Tests that use Tabletide as a user does: through the installed programs."""

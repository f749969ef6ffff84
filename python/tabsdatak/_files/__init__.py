"""Parses and encodes the files that a connector fetches and uploads."""

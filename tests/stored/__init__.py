"""Homes that releases have written. Every later release must open each of them, whole."""

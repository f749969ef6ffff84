"""The process in which a worker runs functions: one JSON request a line in, one reply a line out.

A runner serves one bundle for its whole life, and sees only local files.
"""

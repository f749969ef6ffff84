"""Installs the product as users do, outside the checkout. These build, so they need `--full`."""

"""What `helm/` and `deploy/` hold, put before the tools that read it."""

"""The ways into `shim`, and back. Nothing here imports the rest of the built-in runtime."""

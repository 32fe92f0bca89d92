"""The `flybots` command."""

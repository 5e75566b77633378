"""The `queuegym` command, one module per subcommand."""

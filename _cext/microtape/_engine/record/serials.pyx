"""One counter for nodes, calls and scopes, so that any two can tell which is older."""

last_serial = 0

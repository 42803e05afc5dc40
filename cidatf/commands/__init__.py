"""One file for each command, which joins its steps: read, learn, compare, ship."""

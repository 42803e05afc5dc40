"""The ways to make a candidate. Nothing here judges or exports one."""

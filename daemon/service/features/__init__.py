"""What the daemon does. Each module has a function `attach(daemon)`, and is found by being here."""

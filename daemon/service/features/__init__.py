"""What the daemon does. Modules are found by being here, and have `attach_door`, `attach_shard` or `attach`."""

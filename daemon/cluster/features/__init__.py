"""What only a cluster does. Modules are found by being here, and have `attach_node` or `attach_partition`."""

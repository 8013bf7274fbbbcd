"""The running daemon: HTTP, scheduler and life cycle."""

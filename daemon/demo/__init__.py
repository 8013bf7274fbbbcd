"""The demo: real and simulated series, fed to a daemon of its own."""

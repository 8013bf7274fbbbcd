"""Tables as people have them, read into samples in time order. `reading.read_history` is the way in."""

"""Files and wire protocols, turned into samples."""

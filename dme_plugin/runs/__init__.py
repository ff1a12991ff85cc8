"""Opening a run: its folder, its fingerprint and its parts."""

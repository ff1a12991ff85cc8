"""For problems with `files`, whose candidates are patches to a folder."""

"""Config files: YAML with positions, the schema of their keys, and writing them."""

NEIGHBORS = ("add-remove", "replace", "zero-out")
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}

"""Config files: YAML with positions, the schema of their keys, and writing them."""

"""Everything that crosses the disk: tables, YAML, the model archive and atomic writes.

Import from the modules, so that a command loads only what it uses:
`reading` (read_table, read_chunks), `table`, `options`, `selectors`, `writing`, `atomic`,
`yaml` and `archive`.
"""

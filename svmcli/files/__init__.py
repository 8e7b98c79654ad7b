"""Reading and writing files: tables, YAML and the model archive.

`reading` tells a table's format, a module of `formats` splits it into cells, and `cells` types
them to give a `Table`. Every output goes through `outputs`. Import from the modules themselves, so
that a command loads only what it uses.
"""

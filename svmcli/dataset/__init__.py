"""From a table to a dataset: the roles of its columns, the target, groups and hashes."""

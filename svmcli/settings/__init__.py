"""What can be set: each setting declared once, its values and axes, and config files."""

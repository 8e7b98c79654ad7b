"""What all steps build on: their base classes, their settings and the columns that they see."""

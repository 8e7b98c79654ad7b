"""What a fitted model holds, how it turns rows into outputs, and its file."""

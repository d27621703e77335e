"""The motion prior: two networks trained on motion capture."""

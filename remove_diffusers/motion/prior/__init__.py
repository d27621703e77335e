"""What bodies do, learnt from motion capture."""

"""What is seen of each person in each frame."""

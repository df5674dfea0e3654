"""What is noted for pictures and findings, and the replays that read it."""

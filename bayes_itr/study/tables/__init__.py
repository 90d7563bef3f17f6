"""What `read_table` and plans rest on: a reader for each format, and the ways to combine tables."""

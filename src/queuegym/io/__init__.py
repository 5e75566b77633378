"""Text input, the table reader, and atomic output."""

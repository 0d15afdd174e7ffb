"""Files: tables, games and models."""

"""CSV, JSON Lines and Excel files, whose columns are read as text and then typed."""

"""What a query is made of, before any engine is chosen: terms, steps and plans."""

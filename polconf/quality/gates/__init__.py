"""Gates: rules are read, their subjects measured, and the values judged."""

"""Tables, SELECTs and frames that live in a database, and its drivers."""

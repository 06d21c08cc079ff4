"""The lazy results that methods return, and how each is run and finished."""

"""The page that explains and compares runs."""

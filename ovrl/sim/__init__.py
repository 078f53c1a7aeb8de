"""The simulator interface, its back ends and the oracle."""

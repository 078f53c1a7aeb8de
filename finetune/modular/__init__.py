"""ECL's modular ObjectNav agent: maps, two small policies and a planner."""

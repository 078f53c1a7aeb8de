"""Navmeshes: Detour files, baking, and the queries that habitat-sim answers."""

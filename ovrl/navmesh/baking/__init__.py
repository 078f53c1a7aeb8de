"""From a scene's triangles to a navmesh, by the rules of Recast 1.6 with habitat-sim's settings."""

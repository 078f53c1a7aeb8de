"""habitat-sim as a back end: its renderer in worker processes, its pathfinder in this one."""

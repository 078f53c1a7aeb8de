"""The ray caster: BVH, CPU and GPU kernels, the scene cache."""

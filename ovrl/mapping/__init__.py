"""ECL's semantic maps: depth lifted to points, fused in 3D and flattened to a grid."""

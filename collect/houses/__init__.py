"""Generated houses: furnished, lit and labelled homes, written as an HM3D-style dataset."""

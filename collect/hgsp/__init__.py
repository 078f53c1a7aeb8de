"""`ovrl collect`: frames along shortest paths, by the recipe of the HM3D-Gibson Shortest Path dataset."""

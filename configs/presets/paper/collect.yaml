# HGSP, as in OVRL-v2.
frames: 1450000
size: 512
hfov: 90

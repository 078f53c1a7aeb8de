frames: 6000
size: 128

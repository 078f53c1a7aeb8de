frames: 200000
size: 256

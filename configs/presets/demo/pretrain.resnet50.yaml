steps: 100
recipe_batch_size: 32
held_out_frames: 64

steps: 40
recipe_batch_size: 16
base_learning_rate: 2.0e-3
warmup: 0.1
held_out_frames: 16

image_size: 128
steps: 300
recipe_batch_size: 16
base_learning_rate: 8.0e-3
held_out_frames: 64

# Enough to see the loss fall within minutes on two cores.
image_size: 128
steps: 100
recipe_batch_size: 16
base_learning_rate: 4.0e-3
warmup: 0.1
held_out_frames: 32

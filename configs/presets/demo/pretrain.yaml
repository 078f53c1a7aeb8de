model: vit_tiny
image_size: 64
steps: 1600
recipe_batch_size: 64
base_learning_rate: 8.0e-3
held_out_frames: 256
mae:
  normalise_targets: false  # so that the reconstructions' colours are the model's own

# With the recipe's crops, temperature or head, a run this short collapses.
model: resnet_tiny
steps: 3200
recipe_batch_size: 32
smallest_crop: 0.4
optimiser: adamw
base_learning_rate: 1.6e-2
weight_decay: 0.04
dino:
  local_crops: 0
  batch_norm: true
  head_width: 256
  outputs: 1024
  teacher_momentum: 0.98
  teacher_temperature: 0.02

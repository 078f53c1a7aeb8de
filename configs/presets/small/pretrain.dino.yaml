# The demo's guards against collapse, on OVRL's backbone.
model: resnet50_half
steps: 1500
recipe_batch_size: 128
smallest_crop: 0.4
optimiser: adamw
base_learning_rate: 2.0e-3
weight_decay: 0.04
dino:
  local_crops: 0
  batch_norm: true
  outputs: 8192
  teacher_momentum: 0.99
  teacher_temperature: 0.02

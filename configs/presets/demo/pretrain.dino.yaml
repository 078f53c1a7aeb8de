model: resnet_tiny
steps: 400
optimiser: adamw
base_learning_rate: 4.0e-3
weight_decay: 0.04
dino:
  local_crops: 2
  head_width: 256
  outputs: 1024
  teacher_momentum: 0.98

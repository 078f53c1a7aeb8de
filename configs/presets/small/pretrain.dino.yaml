model: resnet50_half
steps: 1000
recipe_batch_size: 128
optimiser: adamw
base_learning_rate: 1.0e-3
weight_decay: 0.04
dino:
  outputs: 8192
  teacher_momentum: 0.99

steps: 1500
recipe_batch_size: 256
base_learning_rate: 1.0e-3
warmup: 0.05
data2vec:
  teacher_momentum: 0.995
  layer_scale: 1.0
  drop_path: 0.0

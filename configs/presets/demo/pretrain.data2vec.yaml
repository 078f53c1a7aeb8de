steps: 5000
recipe_batch_size: 32
base_learning_rate: 1.6e-2
warmup: 0.05
data2vec:
  teacher_momentum: 0.995
  layer_scale: 1.0
  drop_path: 0.0
  attention_dropout: 0.0

steps: 500
base_learning_rate: 4.0e-3
warmup: 0.05
data2vec:
  teacher_momentum: 0.99
  drop_path: 0.0
  attention_dropout: 0.0

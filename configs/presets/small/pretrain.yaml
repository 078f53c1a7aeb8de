# Sized for three minutes of an H100, compiling included, at the target rates. It has not been timed on one.
model: vit_small
steps: 2000
recipe_batch_size: 512
base_learning_rate: 4.0e-4

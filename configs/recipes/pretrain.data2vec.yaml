# The public ViT-B recipe.
model: vit_base
epochs: 800
smallest_crop: 0.08
recipe_batch_size: 2048
base_learning_rate: 2.5e-4  # 2e-3 at that batch
final_learning_rate: 1.0e-5
warmup: 0.0125  # 10 epochs
adam_beta2: 0.999
gradient_clip: 3.0

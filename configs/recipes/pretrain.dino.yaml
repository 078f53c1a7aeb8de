# OVRL's backbone, with DINO's public ResNet-50 recipe: OVRL's own is not published.
model: resnet50_half
epochs: 100
smallest_crop: 0.14
recipe_batch_size: 512
optimiser: sgd
base_learning_rate: 0.03
final_learning_rate: 1.0e-6
warmup: 0.1
weight_decay: 1.0e-4
gradient_clip: 3.0

# Meant for a few minutes of an H100. It has not been timed on one.
model: resnet_mini
steps: 3000
batch_size: 32
optimiser: adamw
lr: 2.0e-3
warmup: 0.03
weight_decay: 0.05
detector: {short_side: 192, width: 96, head_layers: 2, hidden_size: 256, anchor_scale: 6, proposals: 128, regions: 64}

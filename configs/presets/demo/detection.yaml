model: resnet_mini
steps: 600
batch_size: 8
optimiser: adamw
lr: 2.0e-3
warmup: 0.03
weight_decay: 0.05
detector: {short_side: 96, width: 32, head_layers: 2, hidden_size: 128, anchor_scale: 3, proposals: 48, regions: 16, mask_size: 16}

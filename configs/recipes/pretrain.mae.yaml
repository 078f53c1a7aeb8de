# OVRL-v2's MAE. Its other values are the defaults in pretrain/config.py.
model: vit_base
epochs: 800

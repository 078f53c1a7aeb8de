# The backbone of an agent that starts from scratch.
model: vit_base

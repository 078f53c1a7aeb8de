stand_ins:
  vit_small: vit_tiny
  vit_base: vit_tiny
  resnet50_half: resnet_tiny
  resnet50: resnet_tiny
  timm:vit_base_patch16_clip_224.openai: null

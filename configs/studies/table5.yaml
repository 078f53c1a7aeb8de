title: 'Table 5: ImageNav, the paper''s own agents'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: CLIP ViT-B, frozen
  finetune: {encoder: 'timm:vit_base_patch16_clip_224.openai', optimiser.encoder_lr: 0}
  paper: {success: 51.7, spl: 37.4}
- name: ViT-S, scratch
  finetune: {encoder: scratch, model: vit_small}
  paper: {success: 67.4, spl: 37.1}
- name: OVRL-v2
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}

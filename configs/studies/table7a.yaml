title: 'Table 7a: the pretraining method'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: CLIP, frozen
  finetune: {encoder: 'timm:vit_base_patch16_clip_224.openai', optimiser.encoder_lr: 0}
  paper: {success: 51.7, spl: 37.4}
- name: CLIP, finetuned
  finetune: {encoder: 'timm:vit_base_patch16_clip_224.openai'}
  paper: {success: 65.5, spl: 47.7}
- name: data2vec
  pretrain: {method: data2vec, model: vit_base}
  paper: {success: 81.0, spl: 59.3}
- name: MAE
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}

title: 'Table 3: pretraining lets ViTs scale'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: ViT-S, scratch
  finetune: {encoder: scratch, model: vit_small}
  paper: {success: 67.4, spl: 37.1}
- name: ViT-B, scratch
  finetune: {encoder: scratch, model: vit_base}
  paper: {success: 65.0, spl: 37.7}
- name: ViT-S, MAE
  pretrain: {method: mae, model: vit_small}
  paper: {success: 80.5, spl: 55.2}
- name: ViT-B, MAE
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}

title: 'Table 9: model size from scratch'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: half-width ResNet-50
  finetune: {encoder: scratch, model: resnet50_half}
  paper: {success: 59.9, spl: 33.5}
- name: full-width ResNet-50
  finetune: {encoder: scratch, model: resnet50}
  paper: {success: 60.0, spl: 38.0}
- name: ViT-S
  finetune: {encoder: scratch, model: vit_small}
  paper: {success: 67.4, spl: 37.1}

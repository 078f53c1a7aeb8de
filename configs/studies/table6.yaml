title: 'Table 6: ObjectNav, validation only (the test split is private)'
paper_scenes: HM3D
finetune: {task: objectnav}
rows:
- name: ResNet-50, scratch
  finetune: {encoder: scratch, model: resnet50_half}
  paper: {success: 41.5, spl: 16.0}
- name: 'OVRL: ResNet-50, DINO'
  pretrain: {method: dino, model: resnet50_half}
  paper: {success: 62.0, spl: 26.8}
- name: OVRL-v2
  pretrain: {method: mae, model: vit_base}
  paper: {success: 64.7, spl: 28.1}

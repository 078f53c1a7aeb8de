title: 'Table 7e: the pretraining data'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: Omnidata
  pretrain: {method: mae, model: vit_base}
  other_data: true
  paper: {success: 81.1, spl: 57.5}
- name: HGSP
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}

title: 'Figure 5: reward hacking (the curves are in the report)'
paper_scenes: Gibson
finetune: {task: imagenav}
rows:
- name: ZER
  pretrain: {method: mae, model: vit_base}
  finetune: {reward.kind: zer}
  paper: {success: 76.5, spl: 44.1}
- name: Eq. 3
  pretrain: {method: mae, model: vit_base}
  paper: {success: 82.0, spl: 58.7}

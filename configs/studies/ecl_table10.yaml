# In the paper the other scenes are MP3D.
title: 'ECL, Table 10: an encoder from another dataset, for recognition'
paper_scenes: Gibson
columns: [train_box_ap, train_mask_ap, box_ap, mask_ap]
finetune: {task: detection}
rows:
- name: scratch
  finetune: {encoder: scratch}
- name: ECL in the same scenes
  pretrain: {method: ecl}
  paper: {train_box_ap: 72.32, train_mask_ap: 62.11, box_ap: 25.89, mask_ap: 23.81}
- name: ECL in other scenes
  pretrain: {method: ecl}
  other_scenes: true
  paper: {train_box_ap: 71.61, train_mask_ap: 60.94, box_ap: 25.26, mask_ap: 23.48}

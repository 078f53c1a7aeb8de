# In the paper the other scenes are Gibson.
title: 'ECL, Table 11: an encoder from another dataset, for the modular agent'
paper_scenes: MP3D
columns: [success, spl, distance_to_success]
finetune: {task: objectnav_modular}
rows:
- name: ECL in the same scenes
  pretrain: {method: ecl}
  paper: {success: 34.8, spl: 14.7, distance_to_success: 4.95}
- name: ECL in other scenes
  pretrain: {method: ecl}
  other_scenes: true
  finetune: {pretrained_points: false}
  paper: {success: 34.1, spl: 14.3, distance_to_success: 5.06}

title: 'ECL, Figure 10: four corners against eight directions'
paper_scenes: MP3D
columns: [success, spl, distance_to_success, believed_success]
finetune: {task: objectnav_modular}
rows:
- name: four corners
  pretrain: {method: ecl}
  finetune: {agent.directions: 4}
- name: eight directions
  pretrain: {method: ecl}
  paper: {success: 34.8, spl: 14.7, distance_to_success: 4.95}
- name: eight directions, chosen at random
  pretrain: {method: ecl}
  evaluate: {random_directions: true}

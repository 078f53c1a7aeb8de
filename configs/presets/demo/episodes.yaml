imagenav: 48
objectnav: 48
demonstrations: 40

imagenav: 400
objectnav: 200
demonstrations: 25

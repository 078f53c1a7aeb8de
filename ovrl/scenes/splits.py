"""Which scenes form the usual splits of the datasets whose folders do not say."""

# ruff: noqa: SIM905

GIBSON_TRAIN = tuple(
    """
    Adrian Albertville Anaheim Andover Angiola Annawan Applewold Arkansaw Avonia Azusa Ballou Beach Bolton Bowlus
    Brevort Capistrano Colebrook Convoy Cooperstown Crandon Delton Dryville Dunmor Eagerville Goffs Hainesburg
    Hambleton Haxtun Hillsdale Hometown Hominy Kerrtown Maryhill Mesic Micanopy Mifflintown Mobridge Monson Mosinee
    Nemacolin Nicut Nimmons Nuevo Oyens Parole Pettigrew Placida Pleasant Quantico Rancocas Reyno Roane Roeville
    Rosser Roxboro Sanctuary Sasakwa Sawpit Seward Shelbiana Silas Sodaville Soldier Spencerville Spotswood
    Springhill Stanleyville Stilwell Stokes Sumas Superior Woonsocket
    """.split()
)
GIBSON_VAL = tuple(
    """
    Cantwell Denmark Eastville Edgemere Elmira Eudora Greigsville Mosquito Pablo Ribera Sands Scioto Sisters Swormville
    """.split()
)

# The other 61 of Matterport3D's 90 scenes are its training split.
MP3D_VAL = tuple(
    """
    2azQ1b91cZZ 8194nk5LbLH EU6Fwq7SyZv QUCTc6BB5sX TbHJrupSAjP X7HyMhZNoso Z6MFQCViBuw oLBMNvg9in8 pLe4wQe7qrG
    x8F5xyUWy9e zsNo4HB9uLZ
    """.split()
)
MP3D_TEST = tuple(
    """
    2t7WUuJeko7 5ZKStnWn8Zo ARNzJeq3xxb RPmz2sHmrrY UwV83HsGsw3 Vt2qJdWjCF2 WYY7iVyf5p8 YFuZgdQ5vWj YVUC4YcDtcY
    fzynW3qQPVF gYvKGZ5eRqb gxdoqLR6rwA jtcxE69GiFV pa4otMbVnkk q9vSo1VnCiC rqfALeAoiTq wc2JMjhGNzB yqstnuAEVhm
    """.split()
)

# Gibson's "tiny" split, which has semantic labels. ECL explores these.
GIBSON_TINY_TRAIN = tuple(
    """
    Allensville Beechwood Benevolence Coffeen Cosmos Forkland Hanson Hiteman Klickitat Lakeville Leonardo Lindenwood
    Marstons Merom Mifflinburg Newfields Onaga Pinesdale Pomaria Ranchester Shelbyville Stockman Tolstoy Wainscott
    Woodbine
    """.split()
)
GIBSON_TINY_VAL = ("Collierville", "Corozal", "Darden", "Markleeville", "Wiconisco")

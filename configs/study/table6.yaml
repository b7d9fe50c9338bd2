name: table6

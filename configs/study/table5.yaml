name: table5

name: table3

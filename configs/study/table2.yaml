name: table2

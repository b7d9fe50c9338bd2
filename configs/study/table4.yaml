name: table4

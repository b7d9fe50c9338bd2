name: figure5

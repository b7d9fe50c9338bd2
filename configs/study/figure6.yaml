name: figure6

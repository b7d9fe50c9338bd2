name: figure4

name: figure7

name: controls

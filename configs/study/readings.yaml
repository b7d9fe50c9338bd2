name: readings

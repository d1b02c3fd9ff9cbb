"""The door from the outside world: files and arrays become canonical fields."""

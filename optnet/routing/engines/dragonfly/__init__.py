"""Table routing for dragonflies: minimal routes, and the schemes that give them lanes."""

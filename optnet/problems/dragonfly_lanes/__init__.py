"""The problem `dragonfly-lanes`: which lanes the minimal routes of a dragonfly take."""

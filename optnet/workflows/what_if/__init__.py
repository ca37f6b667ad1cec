"""`optnet what-if`: what losing each cable or switch would cost, and which cables would help."""

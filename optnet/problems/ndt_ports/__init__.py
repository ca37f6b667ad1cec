"""The problem `ndt-ports`: which ports of a twin-torus node go on which card."""

"""Generate the fabrics that specs such as `torus:8x8` name."""

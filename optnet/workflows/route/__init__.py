"""The ready-made `lash-layers` campaigns behind `optnet route`."""

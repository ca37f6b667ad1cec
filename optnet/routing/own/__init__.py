"""A user's routing in plain Python. It is asked once, and never needed again."""

def told(design, settings):
    """A number that differs with the traffic and the mapping that the function is told of."""
    return 100 * len(settings.traffic) + len(settings.mapping)

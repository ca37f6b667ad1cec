"""From a campaign file to a Plan: source, settings, goals, plan."""

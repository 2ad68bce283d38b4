"""The routes, and what they share for showing lists, charts and marked text."""

"""What decides beside the model. order.py says which prevails."""

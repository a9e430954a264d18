"""A backend asks a model: local weights, a server, or a file of collected replies."""

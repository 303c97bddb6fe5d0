"""Finding the objects in a large image: cheap candidates first, and then the model."""

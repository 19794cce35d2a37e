"""What DVC's stages run: the checks, the notebooks, and the moves that keep old results safe."""

"""Rankings: several people in one prompt, of whom the model puts one first."""

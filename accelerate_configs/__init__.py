"""The bundled Accelerate configurations."""

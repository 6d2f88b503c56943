"""One loader per format, and the Model that they all return."""

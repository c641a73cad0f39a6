"""What runs inside the application. It needs only Python 3.8 and NumPy, and imports nothing else of execnet."""

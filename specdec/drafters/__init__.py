"""Where guesses come from, and how many to make."""

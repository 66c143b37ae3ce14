"""Times llama.cpp's own server as a peer."""

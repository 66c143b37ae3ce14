"""The algorithm. p is the target's distribution, q the draft's, gamma the depth of a draft."""

"""Trained heads, which draft from the target's hidden states: DFlash, DSpark, EAGLE-3 and MTP."""

"""The protection game and the incentive game. Arrays in, arrays out."""

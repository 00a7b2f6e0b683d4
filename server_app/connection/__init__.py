"""How the server reaches its nodes. `opening.connect` is the way in."""

"""The ClientApp: hosts clients, and does what a compromised one does."""
